"""Debian's MediaWiki on SQLite, behind PHP's own server, with short URLs as Wikipedia has."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from programs import Served, served
from running import environment

HOME = Path("/usr/share/mediawiki")
_SETTINGS = """
$wgServer = WebRequest::detectServer();
$wgArticlePath = "/wiki/$1";
$wgUsePathInfo = true;
$wgCacheDirectory = __DIR__ . "/cache";
$wgJobRunRate = 0;
$wgParserCacheType = CACHE_NONE;
"""
_ROUTER = """<?php
if (str_starts_with($_SERVER["REQUEST_URI"], "/wiki/") || $_SERVER["REQUEST_URI"] == "/") {
    $_SERVER["SCRIPT_NAME"] = "/index.php";
    unset($_SERVER["PATH_INFO"]);
    require "index.php";
} elseif (!is_file(strtok(ltrim($_SERVER["REQUEST_URI"], "/"), "?"))) {
    http_response_code(404);
} else {
    return false;
}
"""


@dataclass
class Wiki:
    folder: Path
    server: Served | None = None

    def __truediv__(self, title):
        return f"{self.server.url}/wiki/{title}"

    def script(self, name, *words, text=""):
        env = environment(MW_CONFIG_FILE=str(self.folder / "LocalSettings.php"))
        command = ["php", HOME / f"maintenance/{name}.php", *words]
        done = subprocess.run(command, input=text, text=True, capture_output=True, env=env)
        assert done.returncode == 0, done.stdout + done.stderr

    def edit(self, title, text):
        self.script("edit", "--user", "Admin", title, text=text)

    def move(self, title, new_title):
        """It leaves a redirect, which MediaWiki serves as a page with a canonical link."""
        self.script("moveBatch", "-u", "Admin", text=f"{title}|{new_title}\n")

    def delete(self, title):
        self.script("deleteBatch", "-u", "Admin", text=f"{title}\n")


@contextmanager
def mediawiki(folder):
    assert HOME.is_dir(), "install mediawiki, php-cli and php-sqlite3"
    wiki = Wiki(Path(folder).resolve())
    wiki.folder.mkdir()
    flags = ["--dbtype=sqlite", f"--dbpath={wiki.folder}", f"--confpath={wiki.folder}"]
    flags += ["--scriptpath=", "--skins=Vector", "--pass=only-for-this-test"]
    wiki.script("install", *flags, "Kitchen", "Admin")
    with (wiki.folder / "LocalSettings.php").open("a") as settings:
        settings.write(_SETTINGS)
    (wiki.folder / "router.php").write_text(_ROUTER)
    command = ["env", "-C", HOME, f"MW_CONFIG_FILE={wiki.folder / 'LocalSettings.php'}", "php"]
    command += ["-d", "opcache.enable_cli=1", "-S", "127.0.0.1:{port}", wiki.folder / "router.php"]
    with served(wiki.folder, *command) as wiki.server:
        yield wiki
