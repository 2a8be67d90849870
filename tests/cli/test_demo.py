import re
import signal
import socket
from pathlib import Path

import httpx

from tests.support.servers import wait_until
from tests.support.stack import Stack


def test_the_demo_erases_keeps_serving_and_leaves_a_real_deployment_alone(tmp_path):
    real_database = tmp_path / "real.db"
    with Stack(tmp_path, database_url=f"sqlite:///{real_database}", admin_key="") as stack:
        demo = stack.spawn("unlearnd", "demo", "--port", 0)
        wait_until(lambda: "Still serving" in stack.log_text() or demo.poll() is not None, 200)
        shown = stack.log_text()
        assert demo.poll() is None, shown
        assert "synthetic" in shown
        assert re.search(r"u1 arrives\. Personal.*They click.*After.*u1\. Popular", shown, re.S)
        assert shown.count("the same") == 5

        url = re.search(r"(http\S+)/dashboard", shown)[1]
        assert f"{url}/privacy#" in shown
        key_file = Path(re.search(r"Key is in: +(.+)", shown)[1])
        key = {"Authorization": f"Bearer {key_file.read_text().strip()}"}
        assert httpx.get(f"{url}/v1/model", headers=key, timeout=60).json()["users"] == 2999
        assert httpx.get(f"{url}/dashboard", timeout=60).is_success

        demo.send_signal(signal.SIGINT)
        assert demo.wait() == 0, stack.log_text()
        assert not any(path.exists() for path in (key_file.parent, stack.home, real_database))


def test_a_taken_port_is_reported_before_any_training(unlearnd):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "PORT=" in unlearnd.error("demo", "--port", taken.getsockname()[1])
