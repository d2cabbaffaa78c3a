import runpy
import sys

from dropin.comparing import IGNORES_WORKER_COUNT
from support.paths import CHECKOUT

pytestmark = IGNORES_WORKER_COUNT


def test_the_imagenet_script_trains_and_resumes(folder, tmp_path, monkeypatch, capsys):
    for split in "train", "val":
        (tmp_path / split).symlink_to(folder)
    script = str(CHECKOUT / "examples/train_imagenet.py")
    options = ["--model=shufflenet_v2_x0_5", "--image-size=16", f"--checkpoint={tmp_path}/last"]
    for epochs in 1, 2:
        monkeypatch.setattr(sys, "argv", [script, str(tmp_path), f"--epochs={epochs}", *options])
        runpy.run_path(script, run_name="__main__")
        (line,) = capsys.readouterr().out.splitlines()
        assert line.startswith(f"epoch {epochs - 1}: train 30 rows")
        assert "val 30 rows" in line
