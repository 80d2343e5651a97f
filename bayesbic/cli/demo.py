"""``bayesbic demo``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from bayesbic.cli.printing import print_table, print_written, say
from bayesbic.cli.saving import claim_folder, exit_status, record, write_somewhere
from bayesbic.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from bayesbic.datasets.simulated import Simulated

_DATA_FILE = "data.csv"


def add_arguments(parser: ArgumentParser) -> None:
    """The demo has only the options that every command has."""


def run(args: Namespace) -> int:
    """Plant biclusters and find them again, then segment a noisy image."""
    from bayesbic.io.interrupts import stopping_point

    args.seed = args.seed or 0
    with claim_folder(args, "demo") as folder:
        below = Namespace(**vars(args) | {"out": folder / "segmentation"})
        with claim_folder(below, "demo") as second:
            for data in (folder / _DATA_FILE, second / _DATA_FILE):
                if data.exists() and not args.force:
                    raise InputError(f"{data} exists; choose another folder, or pass --force")
            say("A first run compiles the samplers, which takes most of its time.")
            with stopping_point():
                status = _biclusters(folder, args)
            print()
            with stopping_point():
                return _segmentation(second, args) or status


def _biclusters(folder: Path, args: Namespace) -> int:
    import bayesbic as bb
    from bayesbic.results.biclusters import consensus, match

    planted = bb.simulate("plaid", rng=args.seed)
    truth = planted.memberships
    height, width = planted.data.shape
    print(f"Planted {len(truth[0])} biclusters in a noisy {height} x {width} matrix.")
    print("Fitting a plaid model, which is not told how many there are.", flush=True)
    result = bb.fit(bb.models.plaid(planted.data), rng=args.seed)
    found = tuple(result["biclusters"][side].to_numpy() >= 0.5 for side in ("rows", "columns"))

    def size(layers: tuple, place: int) -> str:
        return f"{layers[0][place].sum()} x {layers[1][place].sum()}"

    pairs = list(zip(*match(truth, found), strict=True))
    lines = [(size(truth, a), size(found, b), float(overlap)) for a, b, overlap in pairs]
    missed = set(range(len(truth[0]))) - {a for a, _, _ in pairs}
    spare = set(range(len(found[0]))) - {b for _, b, _ in pairs}
    lines += [(size(truth, a), "none", 0.0) for a in sorted(missed)]
    lines += [("none", size(found, b), 0.0) for b in sorted(spare)]
    print_table(["truth", "found", "overlap"], lines)
    print(f"Consensus with the truth: {consensus(truth, found):.2f} (1 is perfect).")
    return _save(result, planted, folder, args, "heatmap")


def _segmentation(folder: Path, args: Namespace) -> int:
    import pandas as pd
    from scipy.optimize import linear_sum_assignment

    import bayesbic as bb

    made = bb.simulate("hmrf", rng=args.seed, shape=(48, 48), k=3, variables=2)
    print("Drew 3 classes in patches on a noisy 48 x 48 image.")
    print("Fitting a hidden Potts field.", flush=True)
    model = bb.models.hmrf(made.data, made.graph, k=3, covariance="EII", shares="equal")
    result = bb.fit(model, rng=args.seed)
    found = bb.labels(result)
    both = pd.crosstab(made.truth["labels"].to_numpy(), found["label"].to_numpy()).to_numpy()
    pairs = linear_sum_assignment(both, maximize=True)
    lines = [(both[a].sum(), both[:, b].sum(), both[a, b]) for a, b in zip(*pairs, strict=True)]
    print_table(["true pixels", "found", "in both"], lines)
    wrong, expected = 1 - both[pairs].sum() / both.sum(), 1 - found["probability"].mean()
    print(f"Wrong labels: {wrong:.1%}, where the posterior expects {expected:.1%}.")
    beta = bb.summary(result)["parameters"]["beta"]
    print(f"Coupling: {beta:.2f}, where the truth is {made.parameters['beta']:.2f}.")
    return _save(result, made, folder, args, "labels")


def _save(result: xr.DataTree, made: Simulated, folder: Path, args: Namespace, plot: str) -> int:
    import bayesbic as bb
    from bayesbic.reporting.folder import write_folder

    def draw(path: Path) -> None:
        getattr(bb.plots, plot)(result).savefig(path)

    print(bb.summary(result)["verdict"])
    record(result, args)
    extra = {f"{plot}.png": draw, _DATA_FILE: made.data}
    written = write_somewhere(
        folder, lambda place: write_folder(result, place, bool(args.force), extra)
    )
    print_written(written)
    return exit_status(folder, written)
