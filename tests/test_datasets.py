import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skts.datasets import ett, fetch_ett, load_ts, make_hourly


def test_generated_data_is_seeded_and_daily():
    frame = make_hourly()
    assert frame.equals(make_hourly()) and not frame.equals(make_hourly(random_state=1))
    assert frame.load.autocorr(24) > 0.7 > frame.load.autocorr(6)


def test_fetch_ett_checks_and_caches(tmp_path, monkeypatch):
    content = b"date,OT\n2016-07-01 00:00:00,30.5\n2016-07-01 01:00:00,27.8\n"
    (tmp_path / "ETTh1.csv").write_bytes(content)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        fetch = partial(fetch_ett, data_home=tmp_path / "cache", base_url=f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(ValueError, match="SHA256"):
            fetch()
        monkeypatch.setitem(ett.SHA256, "ETTh1", hashlib.sha256(content).hexdigest())
        assert fetch().OT.tolist() == [30.5, 27.8]
        server.shutdown()
    assert fetch().index[1].hour == 1


def test_the_checksum_is_the_published_files(real):
    assert real("ett/ETTh1.csv", lambda path: hashlib.sha256(path.read_bytes()).hexdigest()) == ett.SHA256["ETTh1"]


HEADER = "# a comment\n@problemName Demo\n@DIMENSIONS 2\n@equallength FALSE\n@classLabel true Up down\n@DATA\n"


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_load_ts(tmp_path, newline, encoding):
    (tmp_path / "a.ts").write_text(HEADER + "1,2,?:4,NaN,6:Up\n\n# more\n7, 8:9,1e1: down\n", encoding, newline=newline)
    X, y = load_ts(tmp_path / "a.ts")
    assert_array_equal(X[0], [[1, 4], [2, np.nan], [np.nan, 6]])
    assert X[1].tolist() == [[7, 9], [8, 10]] and y.tolist() == ["Up", "down"]


def test_load_ts_with_equal_lengths_and_numeric_targets(tmp_path):
    (tmp_path / "a.ts").write_text("@targetLabel true\n@data\n1,2:0.5\n3,4:1.5\n")
    X, y = load_ts(tmp_path / "a.ts")
    assert X.shape == (2, 2, 1) and y.tolist() == [0.5, 1.5]


@pytest.mark.parametrize("line", ["1,x:3,4:Up", "1,2:Up", "1,2:3,4:sideways", "1,2:3,4", "1,,2:3,4,5:Up", "inf:1:Up"])
def test_a_malformed_line_is_named(tmp_path, line):
    (tmp_path / "a.ts").write_text(f"{HEADER}1:2:Up\n{line}\n")
    with pytest.raises(ValueError, match="line 8"):
        load_ts(tmp_path / "a.ts")


def test_japanese_vowels(real):
    X, y = real("uea/JapaneseVowels_TEST.ts", load_ts)
    assert (len(X), min(map(len, X)), max(map(len, X)), X[0].shape[1], len(set(y))) == (370, 7, 29, 12, 9)
