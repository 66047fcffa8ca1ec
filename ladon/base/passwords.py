"""Keeps URL passwords out of a file that gets passed around, in a private file beside it."""

import re
import secrets
from functools import cached_property
from pathlib import Path

from ladon.base.text import URL_PASSWORD

FILE_NAME = ".ladon-passwords"
_STAND_IN = re.compile(r"(?<=:)\*\*\*[0-9a-f]{16}(?=@)")


class Passwords:
    """One file serves a folder, so that part of a text can be saved under another name."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME

    @cached_property
    def _known(self) -> dict[str, str]:
        """Passwords by their stand-ins."""
        lines = self.path.read_text("utf-8-sig").splitlines() if self.path.exists() else []
        return dict(line.strip().partition(" ")[::2] for line in lines)

    @cached_property
    def _stand_ins(self) -> dict[str, str]:
        return {password: stand_in for stand_in, password in self._known.items()}

    def hide(self, text: str) -> str:
        return URL_PASSWORD.sub(self._hide, text) if "@" in text else text

    def _hide(self, match: re.Match[str]) -> str:
        user, password = match.groups()
        if password.strip("*") and password not in self._stand_ins:
            self._stand_ins[password] = f"***{secrets.token_hex(8)}"
            self.path.touch(0o600)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(f"\n{self._stand_ins[password]} {password}\n")
        return f"{user}:{self._stand_ins.get(password, password)}@"

    def restore(self, text: str) -> str:
        """Raises ``KeyError`` for a password that is not here."""
        return _STAND_IN.sub(lambda match: self._known[match[0]], text) if "@" in text else text
