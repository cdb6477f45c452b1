"""What saving and loading do with links, pipes and paths that fail."""

import os

import pytest

import hmmrs

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")

MODEL = hmmrs.PoissonHMM(rates=[2], startprob=[1], transmat=[[1]])


def test_a_chain_of_relative_links_is_followed_to_a_new_file_and_to_an_old_one(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "best").symlink_to("runs/newest")
    (tmp_path / "runs/newest").symlink_to("7.hmm")
    for _ in range(2):
        MODEL.save(tmp_path / "best")
        assert (tmp_path / "best").is_symlink()
        assert (tmp_path / "runs/newest").is_symlink()
        assert hmmrs.load(tmp_path / "runs/7.hmm").score([3]) == MODEL.score([3])


@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_pipe_is_refused_and_left_alone(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(ValueError, match=f"{name}.*not a regular file"):
        MODEL.save(tmp_path / name)
    assert (tmp_path / name).is_fifo()


@pytest.mark.parametrize("name", ["absent/model", "folder", "file/model", "loop", "x" * 300])
@pytest.mark.parametrize(("call", "mode"), [(MODEL.save, "wb"), (hmmrs.load, "rb")])
def test_a_failure_is_the_error_that_open_gives(tmp_path, name, call, mode):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="Errno") as expected:
        (tmp_path / name).open(mode)
    with pytest.raises(expected.type) as found:
        call(tmp_path / name)
    assert str(found.value) == str(expected.value)
    assert found.value.filename == str(tmp_path / name)
    assert {path.name for path in tmp_path.iterdir()} == {"folder", "file", "loop"}


def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(ValueError, match=r"notes\.txt.*not an hmmrs model"):
        hmmrs.load(tmp_path / "notes.txt")
