"""The documented files, CSV columns, JSON keys and result attributes of each command."""

import json

import pytest
from helpers.files import read_csv

REPORT_FILES = "result.json report.html candidates.csv images.csv"
RUN_FILES = f"{REPORT_FILES} run.json inventory.json"
TRAIN_FILES = f"{RUN_FILES} checkpoints/step-*.safetensors"
SEARCH_FILES = f"{RUN_FILES} trials.csv best.toml witnesses/*.safetensors"
# Run name -> glob patterns.
FILES = {
    "train": f"{TRAIN_FILES} witnesses/*.safetensors",
    "demo": TRAIN_FILES,
    "noise": TRAIN_FILES,
    "select": f"{SEARCH_FILES} checkpoints/depth-1.safetensors",
    "tune": f"{SEARCH_FILES} checkpoints/default.safetensors",
    "audit": f"{RUN_FILES} outputs/*.safetensors estimator.safetensors heatmaps/00.png",
    "score": f"{REPORT_FILES} heatmaps/first/00.png",
    "validate": f"{REPORT_FILES} calibration.json",
    "compare": "result.json report.html",
    "translate": "result.json images.csv doubtful.csv doubtful/00.png",
    "generate": "result.json first/*.png second/*.png",
}

CANDIDATE_FIELDS = """name estimate bound discrepancy admissible mismatch distance step flaw note
    precision recall"""
AUDIT_FIELDS = "rank estimate_lower estimate_upper frechet_distance kid"
IMAGE_FIELDS = "candidate image estimate bound mismatch distance novelty unfamiliar best_candidate"
TRIAL_FIELDS = "name seed bracket share steps seconds parameters estimate discrepancy"
UNIT_FIELDS = "estimate_in_units bound_in_units"
MASK_COLUMNS = "estimate_in_mask bound_in_mask"
CANDIDATE_COLUMNS = f"{CANDIDATE_FIELDS} {UNIT_FIELDS}"
IMAGE_COLUMNS = f"{IMAGE_FIELDS} {UNIT_FIELDS}"
COLUMNS = {
    "train/candidates.csv": CANDIDATE_COLUMNS,
    "train/images.csv": IMAGE_COLUMNS,
    "demo/candidates.csv": f"{CANDIDATE_COLUMNS} true_error",
    "noise/candidates.csv": f"{CANDIDATE_FIELDS} frechet_distance kid",
    "select/candidates.csv": CANDIDATE_COLUMNS,
    "select/images.csv": IMAGE_COLUMNS,
    "select/trials.csv": f"{TRIAL_FIELDS} depth",
    "tune/candidates.csv": CANDIDATE_COLUMNS,
    "tune/images.csv": IMAGE_COLUMNS,
    "tune/trials.csv": f"{TRIAL_FIELDS} lr",
    "audit/candidates.csv": f"{CANDIDATE_COLUMNS} {AUDIT_FIELDS}",
    "audit/images.csv": IMAGE_COLUMNS,
    "score/candidates.csv": CANDIDATE_COLUMNS,
    "score/images.csv": f"{IMAGE_COLUMNS} {MASK_COLUMNS}",
    "validate/candidates.csv": f"{CANDIDATE_COLUMNS} true_error",
    "validate/images.csv": f"{IMAGE_COLUMNS} {MASK_COLUMNS} true_error true_error_in_mask",
    "translate/images.csv": IMAGE_COLUMNS,
    "translate/doubtful.csv": "image estimate",
}

# Each table maps a dotted path in result.json to the keys there. A list stands for its first item.
FILE_COUNT_KEYS = "found used skipped skipped_files"
CANDIDATE_KEYS = f"{CANDIDATE_FIELDS} series blandness losses"
WITNESS_KEYS = "name steps push discrepancy admissible flaw distance"
MASK_KEYS = "pixels estimate bound true_error"
CALIBRATION_KEYS = "coverage estimate_factor bound_factor held_out_coverage splits"
INTERVAL_KEYS = "value low high"
AGREEMENT_METRICS = "pearson spearman r_squared regret coverage tightness"
SET_METRICS = """frechet_distance kid mmd inception_style_score classifier_accuracy
    classifier_p_value precision recall"""
HEADER_KEYS = "format version command status best settings files"
RESULT_KEYS = f"""{HEADER_KEYS} {UNIT_FIELDS} explanation advice estimate bound units in_mask scored
    notes seconds candidates images groups witnesses"""
RUN_KEYS = f"{RESULT_KEYS} trust paper_argmin classes"
TRAIN_KEYS = f"{RUN_KEYS} stopped_early divergence"
TABLE_KEYS = {
    "units": "name factor",
    "candidates": CANDIDATE_KEYS,
    "images": f"{IMAGE_FIELDS} in_mask",
    "witnesses": WITNESS_KEYS,
}
SET_KEYS = {"files.source": FILE_COUNT_KEYS, "files.target": FILE_COUNT_KEYS}
INPUT_KEYS = {"files.inputs": FILE_COUNT_KEYS}
SEARCH_KEYS = {
    "": f"{RUN_KEYS} trials best_settings simplest training_seconds",
    "trials": f"{TRIAL_FIELDS} rungs",
    **TABLE_KEYS,
    **SET_KEYS,
}
KEYS = {
    "train": {"": TRAIN_KEYS, **TABLE_KEYS, **SET_KEYS},
    "demo": {"": TRAIN_KEYS, "candidates": f"{CANDIDATE_KEYS} true_error"},
    "noise": {
        "": TRAIN_KEYS,
        "candidates": f"{CANDIDATE_KEYS} frechet_distance kid",
        "classes": "name images estimate bound",
    },
    "select": SEARCH_KEYS,
    "tune": SEARCH_KEYS,
    "audit": {
        "": f"{RUN_KEYS} curves compared_on logs tied_candidates reason baselines",
        **TABLE_KEYS,
        **SET_KEYS,
        **INPUT_KEYS,
        "candidates": f"{CANDIDATE_KEYS} {AUDIT_FIELDS} scores consensus_weight",
        "baselines": CANDIDATE_KEYS,
        "curves": "candidates estimates",
    },
    "score": {
        "": f"{RESULT_KEYS} curves coverage",
        **TABLE_KEYS,
        **INPUT_KEYS,
        "curves": "candidates estimates",
        "groups": "images estimate bound mismatch unfamiliar worst_image",
        "in_mask": MASK_KEYS,
        "images.in_mask": MASK_KEYS,
    },
    "validate": {
        "": f"""{RESULT_KEYS} pairs true_error constant_image_error agreement contradictions
            calibration courses""",
        **TABLE_KEYS,
        "candidates": f"{CANDIDATE_KEYS} true_error",
        "images": f"{IMAGE_FIELDS} in_mask true_error",
        "in_mask": MASK_KEYS,
        "agreement": f"over of count members p_value {AGREEMENT_METRICS}",
        **{f"agreement.{name}": INTERVAL_KEYS for name in AGREEMENT_METRICS.split()},
        "calibration": CALIBRATION_KEYS,
        "courses": "figures steps",
    },
    "compare": {
        "": f"{HEADER_KEYS} headline explanation notes faults differ discrepancy features seconds",
        "files.real": FILE_COUNT_KEYS,
        "files.generated": FILE_COUNT_KEYS,
        "features.pixels": f"{SET_METRICS} real_halves real_folders",
        "features.pixels.real_halves": SET_METRICS,
        "features.pixels.real_folders": SET_METRICS,
    },
    "translate": {
        "": f"{HEADER_KEYS} checkpoint max_error images doubtful",
        "images": IMAGE_FIELDS,
        **INPUT_KEYS,
    },
    "generate": {"": f"{HEADER_KEYS} checkpoint count seed"},
}
# The runs whose `command` is not their name.
COMMANDS = {"demo": "train", "noise": "train"}


def find_missing_keys(root, expected_keys, get_member):
    """Return the dotted paths in `expected_keys` for which `get_member(parent, key)` raises."""
    missing_paths = []
    for prefix, keys in expected_keys.items():
        for key in keys.split():
            path, node = f"{prefix}.{key}".lstrip("."), root
            try:
                for part in path.split("."):
                    node = get_member(node[0] if isinstance(node, list) else node, part)
            except (LookupError, AttributeError, TypeError):
                missing_paths.append(path)
    return missing_paths


def get_result_member(parent, key):
    """Only mappings from data-dependent names to values are dictionaries in a result object."""
    is_name = key in ("source", "target", "inputs", "real", "generated", "pixels")
    return parent[key] if is_name and isinstance(parent, dict) else getattr(parent, key)


@pytest.fixture
def get_directory(get_result, output_root):
    def get_output_directory(name):
        get_result(name)
        return output_root / name

    return get_output_directory


@pytest.mark.parametrize("name", FILES)
def test_command_writes_documented_files(name, get_directory):
    directory = get_directory(name)
    assert [pattern for pattern in FILES[name].split() if not any(directory.glob(pattern))] == []


@pytest.mark.parametrize("path", COLUMNS)
def test_table_has_documented_columns(path, get_directory):
    name, file_name = path.split("/")
    first_row = read_csv(get_directory(name) / file_name)[0]
    assert set(COLUMNS[path].split()) - first_row.keys() == set()


def test_candidates_table_spells_booleans_in_lower_case(get_directory):
    rows = read_csv(get_directory("audit") / "candidates.csv")
    assert {row["admissible"] for row in rows} == {"true", "false"}


@pytest.mark.parametrize("name", KEYS)
def test_result_file_has_documented_keys(name, get_directory):
    result = json.loads((get_directory(name) / "result.json").read_bytes())
    assert find_missing_keys(result, KEYS[name], dict.__getitem__) == []
    assert result["command"] == COMMANDS.get(name, name)


@pytest.mark.parametrize("name", KEYS)
def test_result_object_has_attribute_for_each_key(name, get_result):
    assert find_missing_keys(get_result(name), KEYS[name], get_result_member) == []


@pytest.mark.parametrize("name", ["train", "select", "tune", "audit"])
def test_manifest_has_documented_keys(name, get_directory):
    manifest = json.loads((get_directory(name) / "run.json").read_bytes())
    assert {"format", "command", "settings"} <= manifest.keys()


def test_calibration_file_has_documented_keys(get_directory):
    calibration = json.loads((get_directory("validate") / "calibration.json").read_bytes())
    assert set(CALIBRATION_KEYS.split()) <= calibration.keys()
