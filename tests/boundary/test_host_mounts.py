"""Hosts whose /proc or cgroups are mounted in an unusual way."""

import pytest

from support.isolation import Cgroups, result_behind, with_own_mounts

pytestmark = [pytest.mark.root, pytest.mark.also_forked]


@pytest.mark.parametrize("times", ["noatime", "strictatime", "nodiratime", "noatime,nodiratime"])
def test_there_is_a_proc_however_the_hosts_keeps_times_of_access(times):
    wrapper = with_own_mounts(f"mount -o remount,bind,{times} /proc")
    result = result_behind(wrapper, "open('/proc/1/comm').read()")
    assert (result["status"], result["notes"]) == ("ok", [])


def test_a_container_finds_its_cgroup_by_a_name_that_mountinfo_escapes():
    cgroups = Cgroups()
    cgroups.folders = [each.with_name(each.name + r"\x2d a.scope") for each in cgroups.folders]
    # As in a container, each hierarchy is mounted only from that cgroup down.
    script = "".join(
        f"""top=$(findmnt --noheadings --output TARGET --target '{folder}' | tail -1)
        mount --bind '{folder}' /mnt; umount --recursive "$top"; mount --move /mnt "$top"\n"""
        for folder in cgroups.folders
    )
    with cgroups:
        wanted = result_behind(cgroups.wrapper(), "1")["layers"]
        found = result_behind(cgroups.wrapper() + with_own_mounts(script), "1")["layers"]
    assert found == wanted
