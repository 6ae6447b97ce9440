"""Translates the Docker SDK's container keywords to sandbox options.

Each keyword is translated, or asks for what every sandbox already does, or is refused by name. None
is silently ignored.
"""

from __future__ import annotations

import dataclasses
import difflib
import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .._errors import ConfigError

_DEFAULT_CPU_PERIOD_US = 100_000
_GATEWAY_HINT = (
    "a sandbox joins no network. To reach a sidecar such as http://egress-proxy:8080, pass "
    'gateways={"egress-proxy:8080": {"url": "http://127.0.0.1:8080"}}, with the URL at which the '
    "host reaches it; for public hosts, pass allow_hosts"
)
_ALWAYS_ON = r"no-new-privileges([:=]true)?|seccomp[:=](default|builtin)"


class _Refused(Exception):
    """Its message is the reason."""


@dataclasses.dataclass(frozen=True)
class Volume:
    host: Path
    guest: str
    mode: str

    def __str__(self) -> str:
        return f"{self.host}:{self.guest}:{self.mode}"


@dataclasses.dataclass
class Container:
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    volumes: list[Volume] = dataclasses.field(default_factory=list)
    has_log: bool = False
    log_bytes: int = 10 << 20
    log_files: int = 4


def _parse_size(size: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]?)b?", str(size).lower())
    if not found:
        raise _Refused(f"{size!r} is not a size, such as 100m")
    return int(float(found[1]) * 1024 ** " kmg".index(found[2] or " "))


def _volume(host: object, guest: str, mode: str = "rw") -> Volume:
    path = Path(os.path.abspath(os.path.expanduser(str(host))))
    if mode not in ("ro", "rw"):
        raise _Refused(f"the mode of {host} must be ro or rw")
    if path.is_socket():
        raise _Refused(f"{host} is a socket, and would give the program a service of the host")
    return Volume(path, os.path.normpath(guest), mode)


def _volumes(container: Container, value: Any, given: Mapping[str, Any]) -> None:
    if isinstance(value, Mapping):
        parts = [(host, each["bind"], each.get("mode", "rw")) for host, each in value.items()]
    else:
        parts = [each.split(":") for each in value]
    container.volumes += [_volume(*each) for each in parts]


def _cpu_quota(container: Container, value: Any, given: Mapping[str, Any]) -> None:
    container.options["cpu_limit"] = value / (given.get("cpu_period") or _DEFAULT_CPU_PERIOD_US)


def _environment(container: Container, value: Any, given: Mapping[str, Any]) -> None:
    pairs = value.items() if isinstance(value, Mapping) else (each.split("=", 1) for each in value)
    container.options["env"] = {name: str(text) for name, text in pairs}


def _tmpfs(container: Container, value: Any, given: Mapping[str, Any]) -> None:
    """The sandbox's own folders are one tmpfs, so the sizes add up to its disk_limit."""
    sizes = []
    for path, flags in value.items():
        if path not in ("/tmp", "/dev/shm"):
            raise _Refused(f"only /tmp and /dev/shm can be given, and not {path}")
        if weaker := {"exec", "suid", "dev"} & set(flags.split(",")):
            raise _Refused(f"{min(weaker)} on {path} would weaken the sandbox")
        sizes += [_parse_size(each) for each in re.findall(r"size=([^,]*)", flags)]
    if sizes:
        container.options["disk_limit"] = sum(sizes)


def _log_config(container: Container, value: Any, given: Mapping[str, Any]) -> None:
    lowered = {key.lower(): each for key, each in value.items()}
    kind, config = lowered.get("type"), lowered.get("config") or {}
    if kind not in ("json-file", "local", "none") or set(config) - {"max-size", "max-file"}:
        raise _Refused("it can be json-file, with max-size and max-file, or none")
    container.has_log = kind != "none"
    container.log_bytes = _parse_size(config.get("max-size", container.log_bytes))
    container.log_files = int(config.get("max-file", container.log_files))


Reader = Callable[[Container, Any, Mapping[str, Any]], None]


def _as_option(key: str, convert: Callable[[Any], Any] = lambda value: value) -> Reader:
    return lambda container, value, given: container.options.update({key: convert(value)})


def _only_if(test: Callable[[Any], object], reason: str = "it would weaken the sandbox") -> Reader:
    def check(container: Container, value: Any, given: Mapping[str, Any]) -> None:
        if not test(value):
            raise _Refused(reason)

    return check


def _swap(container: Container, value: Any, given: Mapping[str, Any]) -> None:
    if "mem_limit" not in given or _parse_size(value) != _parse_size(given["mem_limit"]):
        raise _Refused("a sandbox has no swap, so it can only be the same as mem_limit")


def _runtime(container: Container, value: Any, given: Mapping[str, Any]) -> None:
    if value != "runsc":
        raise _Refused("it can only be runsc; see the backend option")
    container.options["backend"] = "gvisor"


_ACCEPT = _only_if(lambda value: True)
_REFUSE = _only_if(lambda value: not value)
_READERS: dict[str, Reader] = {
    "mem_limit": _as_option("memory_limit"),
    "pids_limit": _as_option("pids_limit"),
    "labels": _as_option("labels"),
    "nano_cpus": _as_option("cpu_limit", lambda value: value / 1e9),
    "cpu_quota": _cpu_quota,
    "cpu_period": _ACCEPT,
    "memswap_limit": _swap,
    "environment": _environment,
    "volumes": _volumes,
    "tmpfs": _tmpfs,
    "log_config": _log_config,
    "runtime": _runtime,
    "cap_drop": _ACCEPT,
    "read_only": _only_if(bool),
    "user": _only_if(lambda user: not re.fullmatch(r"(root|0*)(:.*)?|.*:(root|0+)", str(user))),
    "security_opt": _only_if(lambda each: all(re.fullmatch(_ALWAYS_ON, one) for one in each)),
    "working_dir": _only_if(lambda path: path == "/workspace", "it is always /workspace"),
    "network_disabled": _only_if(bool, _GATEWAY_HINT),
    "network_mode": _only_if(lambda mode: mode == "none", _GATEWAY_HINT),
    "network": _only_if(lambda name: name == "none", _GATEWAY_HINT),
    **dict.fromkeys(("privileged", "cap_add", "devices", "device_requests", "ports"), _REFUSE),
    **dict.fromkeys(("pid_mode", "ipc_mode", "uts_mode", "userns_mode", "cgroupns"), _REFUSE),
    **dict.fromkeys(("group_add", "sysctls", "volumes_from", "oom_kill_disable"), _REFUSE),
}


def read_container(container: Container, given: Mapping[str, Any]) -> None:
    for key, value in given.items():
        if key not in _READERS:
            similar = difflib.get_close_matches(key, _READERS, 1)
            hint = f"; did you mean '{similar[0]}'?" if similar else ""
            raise ConfigError(f"container_kwargs: {key} has no counterpart in a sandbox{hint}")
        try:
            if value is not None:
                _READERS[key](container, value, given)
        except _Refused as reason:
            raise ConfigError(f"{key}={value!r:.200} is refused: {reason}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ConfigError(
                f"{key}={value!r:.200} is not in the form that Docker takes"
            ) from None


def hosts_file(extra_hosts: Mapping[str, str]) -> str:
    lines = ["127.0.0.1 localhost sandbox", "::1 localhost"]
    for name, address in extra_hosts.items():
        try:
            lines.append(f"{ipaddress.ip_address(address)} {name}")
        except ValueError:
            raise ConfigError(f"extra_hosts: {address} is refused: {_GATEWAY_HINT}") from None
    return "\n".join(lines) + "\n"
