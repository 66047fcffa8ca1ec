"""A libcurl option that curl-cffi's ``setopt`` cannot set."""

from collections.abc import Callable

from curl_cffi import Curl, CurlOpt, ffi, lib


@ffi.callback("int(void *, char *, char *, int, int)", error=1)  # type: ignore[untyped-decorator]
def _before_request(handle: object, address: object, *_: object) -> int:
    return 0 if ffi.from_handle(handle)(ffi.string(address).decode()) else 1


def call_before_each_request(curl: Curl, allow: Callable[[str], bool]) -> object:
    """Set ``CURLOPT_PREREQFUNCTION``. ``allow`` gets the peer's address, and can end the transfer.

    Keep the returned object until the transfer has ended.
    """
    handle = ffi.new_handle(allow)
    lib._curl_easy_setopt(curl._curl, CurlOpt.PREREQFUNCTION, ffi.cast("void *", _before_request))
    lib._curl_easy_setopt(curl._curl, CurlOpt.PREREQDATA, handle)
    return handle
