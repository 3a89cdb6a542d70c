"""HTTP connections that obey HTTP_PROXY, HTTPS_PROXY and NO_PROXY. Loopback never goes through a proxy."""

import ipaddress
import logging
from contextlib import suppress
from typing import Any
from urllib import request
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

log = logging.getLogger("scorewatch")


def proxy_for(url: str) -> Url | None:
    """The proxy that the environment names for an http(s) URL."""
    target = parse_url(url)
    # Not `getproxies`, which on macOS asks the system in a way that crashes a forked process.
    proxies = request.getproxies_environment()
    address = proxies.get(target.scheme or "", "").strip()
    if not address or _is_direct(target, proxies):
        return None
    with suppress(LocationParseError):
        proxy = parse_url(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    log.warning("scorewatch: %s_PROXY is no http(s) URL, so it is not used", str(target.scheme).upper())
    return None


def connection_pool(proxy: Url | None, **options: Any) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(**options)
    login = basic_auth(proxy)
    headers = {"Proxy-Authorization": login} if login else None
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=headers, **options)


def basic_auth(url: Url) -> str | None:
    """The value of an authorization header, for the user and password in a URL."""
    if not url.auth:
        return None
    return urllib3.make_headers(basic_auth=unquote(url.auth, "latin-1"))["authorization"]


def _is_direct(target: Url, proxies: dict[str, str]) -> bool:
    host = (target.host or "").strip("[]").rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        return True
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        if address.is_loopback or address.is_unspecified:
            return True
        # Clusters list their networks, such as 10.0.0.0/8, and the standard library reads only names.
        for entry in proxies.get("no", "").split(","):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
    return bool(request.proxy_bypass_environment(target.netloc, proxies))  # type: ignore[attr-defined]
