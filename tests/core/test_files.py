import os

import pytest

from tilewright_core.errors import InputError
from tilewright_core.files import read_past, replacing


def test_reading_stops_one_byte_past_the_limit(tmp_path):
    (path := tmp_path / "a").write_bytes(b"0123456789")
    assert (read_past(path, 4), read_past(path, 10)) == (b"01234", b"0123456789")
    with pytest.raises(InputError, match="gone cannot be read: No such file"):
        read_past(tmp_path / "gone", 4)


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert link.is_symlink() and sorted(os.listdir(tmp_path)) == ["a", "link"]


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old" and os.listdir(tmp_path) == ["a"]
