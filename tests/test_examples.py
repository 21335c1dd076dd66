"""Each example runs, prints what the docs say of it, and saves its figure."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = sorted(Path(__file__).parent.parent.glob("examples/*.py"))

# What each prints, in order. `{low..high}` stands for a number in that range, and `*` for any text.
PRINTS = {
    "activations": "",
    "approximation": "sigmoids*error {0..0.01}*signs*error {0..0.3}*Arnold*error {0..0.05}",
    "art": "{10..35} categories*{30..50} categories*{45..80} categories*Fuzzy ART: {3..12}",
    "autoencoder": "PCA: *error {0.024..0.026}*error {0..0.02}*flags {90..100}% of digits on",
    "backpropagation": "Layer 2*Loss*E {0.33456..0.33457}",
    "belief": "{92..100}% right",
    "boltzmann": "by annealing: {80..100}%*usual value: {77..78}%",
    "churn": "AUC on new customers: {0.87..1}*with probability {0.9..1}, mostly because of",
    "convolution": "Dense: {55..78}% of*Convolutional: {90..100}%",
    "customers": "Wrote customers.csv and new_customers.csv.",
    "deploy_mlflow": "From MLflow: [{250..300} {180..225} {50..90}]",
    "deploy_onnx": "Runtime: [{190..230} {220..260} {270..320}]*[{190..230} {220..260} {270..320}]",
    "error_surface": "batch: 40 steps in 40 epochs, w = {1.8..2.2}*in 2 epochs, w = {1.8..2.2}",
    "first_layer": "Outputs 0 to 9: {90..100}% right*Hidden units: {95..100}% right",
    "fooling": "real 0: read as 0*Changed: read as 8*Noise: read as 3, with {99..100}%",
    "forecast": "off by {0..20} of {350..400} a day*sales on {80..100}% of the days",
    "hopfield": "hebbian: 0 of 10*storkey: {1..9} of 10*pseudo_inverse: 10 of 10",
    "local_minima": "2 hidden units: {10..16} of 20*8 hidden units: 20 of 20",
    "mean_and_median": "squared_error lies {1.85..2.15}*absolute_error lies {1.25..1.55}",
    "one_neuron": "made {1..642} updates. The bound is 642.",
    "overfitting": "training 100%, new points {80..89}%*new points {89..100}%*points {75..88}%",
    "perceptron_steps": "Mistakes in each epoch: [6 1 1 1 0]",
    "photos": "new pictures: {90..100}%*shows: ellipse*shows: line",
    "rbm": "features: {92..100}%*free energy by {3..15}",
    "sequences": "row by row: {88..100}%",
    "som": "batch: quantisation error {20..23}*online: quantisation error {20..23}",
    "steering": "new pictures: {0.9..1}*at most {0..0.3} from the middle",
    "text": "goes to billing*goes to delivery*goes to repairs",
    "when_to_stop": "gets {86..100}% of new digits right, and going on {65..80}%",
    "width_and_depth": "depth 1: *{84..91}% depth 2: {0..100}% {0..100}% {92..100}%",
    "xor": "The point [0.5 0.5] is an average of each class.",
}
_RANGE = r"\{(-?[\d.]+?)\.\.(-?[\d.]+)\}"


def assert_matches(printed, expected):
    texts = re.split(_RANGE, expected)[::3]
    pattern = r"\s*(-?\d+(?:\.\d*)?(?:e-\d+)?)\s*".join(map(re.escape, texts)).replace(r"\*", ".*?")
    found = re.search(pattern, " ".join(printed.split()))
    assert found, printed
    for number, (low, high) in zip(found.groups(), re.findall(_RANGE, expected), strict=True):
        assert float(low) <= float(number) <= float(high), printed


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_what_an_example_prints_and_draws(script, tmp_path, monkeypatch, capsys):
    plt.switch_backend("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(script)])
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        plt.close("all")
    assert_matches(capsys.readouterr().out, PRINTS[script.stem])
    for figure in re.findall(r'savefig\("(.*?)"', script.read_text(encoding="utf-8")):
        assert plt.imread(figure).std() > 0.02  # It is not blank.
