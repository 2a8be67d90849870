"""A PgBouncer of the test's own, in session mode and otherwise as it comes."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from tests.support.own_postgres import OWNER
from tests.support.servers import free_port, is_listening, wait_until

CONFIGURATION = """
[databases]
* = host={url.host} port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = session
"""


@contextmanager
def pgbouncer(database_url):
    """The URL of the same database through the pooler."""
    found = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    program = found or pytest.skip("needs pgbouncer")
    url, port = make_url(database_url), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{url.username}" "{url.password or ""}"\n')
        configuration = CONFIGURATION.format(url=url, server_port=url.port or 5432, port=port)
        (folder / "pgbouncer.ini").write_text(configuration)
        with subprocess.Popen([program, "pgbouncer.ini"], cwd=folder, **OWNER) as process:
            try:
                wait_until(lambda: is_listening(port), what="PgBouncer")
                yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
            finally:
                process.kill()
