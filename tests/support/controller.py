"""An OpenDSR controller on loopback, which knows the protocol and none of the product's code."""

import json
import threading
from base64 import b64decode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa


def certificate_settings(folder, key):
    """A self-signed certificate, in one file with its key."""
    name = x509.Name.from_rfc4514_string("CN=processor.example")
    certificate = x509.CertificateBuilder(
        name,
        name,
        key.public_key(),
        x509.random_serial_number(),
        datetime.now(UTC) - timedelta(days=1),
        datetime.now(UTC) + timedelta(days=1),
    ).sign(key, hashes.SHA256())
    path = folder / f"{certificate.serial_number}.pem"
    path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM) + pem_of(key))
    return {"opendsr_certificate": path, "opendsr_key": path}


def pem_of(key, password=None):
    protection = (
        serialization.BestAvailableEncryption(password)
        if password
        else serialization.NoEncryption()
    )
    pkcs8 = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, pkcs8, protection)


class _Callbacks(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(self._answer(self.rfile.read(int(self.headers["content-length"]))))
        self.send_header("Location", f"{self.server.url}/moved")
        self.end_headers()

    def _answer(self, body):
        controller = self.server
        controller.paths.append(self.path)
        if controller.refusals:
            return controller.refusals.pop(0)
        if not controller.is_signed(self.headers, body):
            return 403
        callback = json.loads(body)
        if callback["status_callback_url"] != controller.url + self.path:
            return 400
        controller.heard.append(callback)
        return 202

    def log_message(self, *_):
        pass


class Controller(HTTPServer):
    """`heard` has the callbacks that it took. It first answers with each of `refusals`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Callbacks)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.heard, self.paths, self.refusals = [], [], []

    def trust(self, address, pem):
        self._domain = httpx.URL(address).host
        self._key = x509.load_pem_x509_certificate(pem).public_key()

    def is_signed(self, headers, body):
        is_rsa = isinstance(self._key, rsa.RSAPublicKey)
        scheme = (padding.PKCS1v15(), hashes.SHA256()) if is_rsa else (ec.ECDSA(hashes.SHA256()),)
        try:
            self._key.verify(b64decode(headers["X-OpenDSR-Signature"]), body, *scheme)
        except InvalidSignature:
            return False
        return headers["X-OpenDSR-Processor-Domain"] == self._domain

    def statuses(self):
        return [callback["request_status"] for callback in self.heard]


@contextmanager
def listening_controller():
    with Controller() as controller:
        threading.Thread(target=controller.serve_forever, args=[0.01]).start()
        try:
            yield controller
        finally:
            controller.shutdown()
