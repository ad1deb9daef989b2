from ganbound.candidates.cyclegan_runs import (
    find_generator_files,
    read_loss_log,
    read_run_options,
)


def test_find_generator_files_sorts_by_training_step(tmp_path):
    labels = ["5", "10", "iter_20", "iter_100", "latest"]
    for name in [*(f"{label}_net_G_A.pth" for label in labels), "5_net_G_B.pth"]:
        (tmp_path / name).touch()
    for ignored_name in ("5_net_D_A.pth", "._5_net_G_A.pth"):
        (tmp_path / ignored_name).touch()
    files = find_generator_files(tmp_path)
    assert [file.label for file in files["AtoB"]] == labels
    assert [file.path.name for file in files["BtoA"]] == ["5_net_G_B.pth"]


def test_read_loss_log_averages_epochs_and_discards_those_before_restart(tmp_path):
    assert read_loss_log(tmp_path) == {}
    lines = [
        "=== Training Loss ===",
        "(epoch: 1, iters: 1, time: 2.0) D_A: 0.100 Cyc_A: 2.000 ",
        "(epoch: 1, iters: 2, time: 2.0) D_A: 0.300 Cyc_A: nan ",
        "(epoch: 2, iters: 1, time: 0.3, data: 0.1) D_A: 9.000 ",
        "(epoch: 3, iters: 1, time: 0.3, data: 0.1) D_A: 9.000 ",
        "=== Training Loss ===",
        "(epoch: 2, iters: 1, time: 0.3, data: 0.1) D_A: 0.500 ",
    ]
    (tmp_path / "loss_log.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert read_loss_log(tmp_path) == {1: {"D_A": 0.2, "Cyc_A": 2.0}, 2: {"D_A": 0.5}}


def test_read_run_options_supports_old_and_new_option_names(tmp_path):
    def read_scaling():
        options = read_run_options(tmp_path).get_scaling_options()
        return options.scaling, options.load_size

    assert read_scaling() == (None, 0)
    old_text = "fineSize: 96\nloadSize: 110\nresize_or_crop: scale_width\nwhich_direction: BtoA"
    (tmp_path / "opt.txt").write_text(old_text)
    assert read_scaling() == ("scale_width", 96)
    assert read_run_options(tmp_path).direction == "BtoA"
    (tmp_path / "train_opt.txt").write_text("  crop_size: 64  \t[default: 256]\n preprocess: crop")
    assert read_scaling() == ("none", 0)
