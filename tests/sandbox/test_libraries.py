"""What programs commonly use works with every layer on."""

import asyncio

import pytest

import cloche
from support.common import run_ok

EVERYDAY = """
import json, ssl, sqlite3, uuid, shutil, tempfile, threading, subprocess
d = tempfile.mkdtemp(); c = sqlite3.connect(d + "/a.db")
c.execute("pragma journal_mode=wal"); c.execute("create table t(x)"); c.close()
shutil.copy2(d + "/a.db", d + "/b.db"); shutil.rmtree(d)
t = threading.Thread(target=uuid.uuid4); t.start(); t.join()
print(subprocess.check_output(["echo", "ok"], text=True).strip())
"""


@pytest.mark.once
def test_everyday_imports_work_every_time():
    async def in_turn():
        return [await cloche.arun(EVERYDAY) for _ in range(10)]

    async def main():
        return await asyncio.gather(in_turn(), in_turn())

    outcomes = {(r.status, r.stdout, r.stderr) for turn in asyncio.run(main()) for r in turn}
    assert outcomes == {("ok", "ok\n", "")}


def test_sqlite_files_threads_and_children_work_under_the_filter():
    result = run_ok(EVERYDAY)
    assert (result.stdout, result.stderr, result.notes) == ("ok\n", "", [])
    assert result.layers.seccomp


def test_numpy_pandas_and_pyarrow_make_a_round_trip():
    result = run_ok("""
        import numpy as np, pandas as pd
        frame = pd.DataFrame({"k": list("abab"), "v": np.linalg.solve(np.eye(4), np.arange(4))})
        frame.to_parquet("t.parquet", engine="pyarrow")
        pd.read_parquet("t.parquet", memory_map=True).groupby("k").v.sum().to_dict()
    """)
    assert (result.value, result.stderr, result.files) == ({"a": 2, "b": 4}, "", ["t.parquet"])


def test_ssl_trusts_the_hosts_authorities_and_starts_a_handshake():
    result = run_ok("""
        import ssl
        context, sent = ssl.create_default_context(), ssl.MemoryBIO()
        try: context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.test").do_handshake()
        except ssl.SSLWantReadError: pass
        context.cert_store_stats()["x509_ca"] > 0, b"a.test" in sent.read()
    """)
    assert result.value == [True, True]


def test_asyncio_is_woken_by_threads_and_children():
    result = run_ok("""
        import asyncio, time
        async def main():
            await asyncio.to_thread(time.sleep, 0.05); print("woke")
            child = await asyncio.create_subprocess_exec("echo", "child")
            print(await child.wait())
        asyncio.run(main())
    """)
    assert (result.stdout, result.stderr) == ("woke\nchild\n0\n", "")


def test_a_process_pool_shares_memory():
    result = run_ok("""
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing.shared_memory import SharedMemory
        def fill(i): shared.buf[i] = i + 1
        shared = SharedMemory(create=True, size=3)
        with ProcessPoolExecutor(2) as pool: list(pool.map(fill, range(3)))
        filled = bytes(shared.buf); shared.close(); shared.unlink()
        filled
    """)
    assert (result.value, result.stderr) == (b"\1\2\3", "")


def test_a_server_on_loopback_can_be_reached():
    code = """
        import http.server, threading, urllib.request
        server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.handle_request).start()
        urllib.request.urlopen(f"http://localhost:{server.server_port}/page").read()
    """
    assert run_ok(code, files={"page": "served"}).value == b"served"
