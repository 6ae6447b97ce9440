"""The manual's example for Ray."""

from support import manual
from support.common import cli


@manual.runs("docs/guide/many-programs.md", "cloche.ray.Pool(")
def test_a_driver_of_its_own(example, tmp_path, cluster):
    example.check(tmp_path, RAY_ADDRESS=cluster.address)
    assert cli("audit", "verify", tmp_path / "audit.jsonl").returncode == 0
