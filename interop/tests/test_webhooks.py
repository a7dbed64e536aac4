"""Webhooks, as the Standard Webhooks library verifies them."""

import base64
import queue
import secrets
from http.server import BaseHTTPRequestHandler

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from components.mock_model import say
from support.servers import in_thread


def test_a_delivery_is_verified_and_a_changed_one_is_not(project, mock_model, serve):
    deliveries = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            deliveries.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    secret = project.env["HOOK"] = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    with in_thread(Receiver) as url:
        project.configure(
            mock_model(lambda _: say("Grüße")), f'[webhooks.ops]\nurl = "{url}"\nsecret_env = "HOOK"'
        )
        run = serve().json("/v1/runs", {"intent": "Greet me"})["run_id"]
        body, headers = deliveries.get(timeout=60)

    event = Webhook(secret).verify(body, headers)
    assert (event["type"], event["data"]["run_id"], event["data"]["result"]) == ("ended", run, "Grüße")
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body.replace(b"ended", b"waits"), headers)
