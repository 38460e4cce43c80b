"""A rig's side of `serve`, written from docs/serve.md."""

import json
import random
from http.client import HTTPConnection
from urllib.parse import urlsplit


class Client:
    """Its subject is that of `tests.runs.rigs`. `fired` has the number of each trial that it was permitted."""

    def __init__(self, address):
        self.url, self.random, self.fired = urlsplit(address), random.Random(0), []

    def post(self, verb, body=None, method="POST", headers=None, token=None):
        """The status, and the answer."""
        connection = HTTPConnection(self.url.hostname, self.url.port, timeout=60)
        try:
            data = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
            connection.request(method, f"{token or self.url.path}/{verb}", data, headers or {})
            response = connection.getresponse()
            text, is_json = response.read(), response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(text) if is_json else text
        finally:
            connection.close()

    def result(self, permit):
        setting = permit["setting"]
        above = max(setting["amplitude"] - 150, 0) if setting else 0
        readings = {"leg": above / 250 + self.random.gauss(0, 0.01), "trunk": above / 500 + self.random.gauss(0, 0.01)}
        return {"trial": permit["trial"], "readings": readings, "current_ua": setting and setting["amplitude"]}

    def next_train(self):
        """The next permit that has a setting, after any readings at rest; or the ending."""
        while True:
            status, answer = self.post("next")
            assert status == 200, answer
            if "ended" in answer:
                return answer
            if answer["setting"] is not None:
                self.fired.append(answer["trial"])
                return answer
            assert self.post("result", self.result(answer))[0] == 200

    def finish(self):
        while "ended" not in (answer := self.next_train()):
            assert self.post("result", self.result(answer)) == (200, {"trial": answer["trial"], "recorded": True})
        return answer
