"""An outside rig in a process of its own: python serve_rig.py ADDRESS LOG SECONDS_PER_TRAIN.

It writes each train to its log as it fires it, and each result before it sends it, and takes up from that log.
"""

import json
import random
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit


def readings(amplitude_ua: float) -> dict[str, float]:
    above = max(amplitude_ua - 150, 0)
    return {"leg": above / 250 + random.gauss(0, 0.01), "trunk": above / 500 + random.gauss(0, 0.01)}


def main(address: str, log: Path, train_s: float) -> None:
    url = urlsplit(address)

    def post(verb: str, body: object) -> dict:
        connection = HTTPConnection(url.netloc)
        connection.request("POST", f"{url.path}/{verb}", json.dumps(body).encode())
        return json.loads(connection.getresponse().read())

    with log.open("a+", buffering=1) as file:
        file.seek(0)
        if (lines := file.readlines()) and "readings" in (last := json.loads(lines[-1])):
            post("result", last)
        while "ended" not in (permit := post("next", {})):
            if permit.get("code") == "owed":
                post("result", {"trial": permit["trial"], "lost": True})
            elif permit["setting"] is None:
                post("result", {"trial": 0, "readings": readings(0)})
            else:
                amplitude_ua = permit["setting"]["amplitude"]
                result = {"trial": permit["trial"], "readings": readings(amplitude_ua), "current_ua": amplitude_ua}
                for entry in ({"fired": permit["trial"]}, result):
                    print(json.dumps(entry), file=file)
                    time.sleep(train_s / 2) if train_s else None
                post("result", result)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))
