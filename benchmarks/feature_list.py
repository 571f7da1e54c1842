"""Every public function and every command, each with a peer's equivalent where there is one.

A feature's name begins with the function or command that it times. Its arguments name what it needs of `Inputs`. A peer
with a star does only a part of the job: it reads the table, but makes nothing of it.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sick_sicker
from feature_inputs import DISCOUNTED
from scipy import sparse
from scipy.linalg import expm
from scipy.signal import lfilter

import bellwright as bw
from bellwright.model import Labels

D, HALF = DISCOUNTED, bw.Discounted(0.5)


class Feature(NamedTuple):
    name: str
    job: Callable[..., Any]
    peer: str = ""
    peer_job: Callable[..., Any] | None = None
    most: int | None = None  # states, where the feature is meant for small input only


def qe() -> Any:
    import quantecon.markov

    return quantecon.markov


def stormpy() -> Any:
    import stormpy

    return stormpy


def storm_check(model: Any, formula: str) -> Any:
    return stormpy().model_checking(model, stormpy().parse_properties(formula)[0])


def _cohort_trace(mc: sparse.csr_matrix) -> np.ndarray:
    shares, forwards = np.eye(51, mc.shape[0]), mc.T.tocsr()
    for step in range(50):
        shares[step + 1] = forwards @ shares[step]
    return shares


def storm_umb(model: Any, path: str) -> None:
    """Uncompressed, as ours is."""
    options = stormpy().io.UmbExportOptions()
    options.compression = stormpy().io.CompressionMode.NO_COMPRESSION
    stormpy().io.export_to_umb(model, path, options=options)


def drawn(axes: Any) -> None:
    import matplotlib.pyplot as plt

    axes.figure.savefig(io.BytesIO(), format="png")
    plt.close(axes.figure)


def _aged_cohort(absorbing: bw.Model) -> Any:
    life_table = {"age": [60, 70, 80], "mx": [0.01, 0.02, 0.06]}
    dead = absorbing.states[int(absorbing.terminal.argmax())]
    return bw.cohort(bw.with_mortality(absorbing, life_table, age=70, dead=dead), 10, start=absorbing.states[1])


def _batch(P: Any, R: Any) -> bw.Batch:
    return bw.from_arrays(P, R, axes="draw,state,action,next")


def unseen(model: bw.Model) -> bw.Model:
    """The model with its labels not yet looked up."""
    return replace(model, states=Labels(model.states))


def walked(env: Any, steps: int) -> None:
    env.reset(seed=0)
    for _ in range(steps):
        env.step(1)


def tested_and_fitted(log: bw.Log) -> Any:
    return bw.markov_test(log, seed=0), bw.fit(log, unknown="drop").model


def wear(n: int) -> Callable[[int, int], Any]:
    def step(state: int, action: int) -> Any:
        yield 0.7, (state + 1) % n, action
        yield 0.3, (state * 7 + action) % n, 1.0

    return step


def alone() -> Any:
    from mpi4py import MPI

    return MPI.COMM_SELF


def ddp_of(P: Any, R: Any, state: Any, action: Any) -> Any:
    return qe().DiscreteDP(R, sparse.csr_matrix(P), D.discount, state, action)


def example(name: str, **sizes: Callable[[int], int]) -> Feature:
    def job(n: int) -> bw.Model:
        return getattr(bw.examples, name)(**{size: of(n) for size, of in sizes.items()})

    return Feature(f"examples.{name}", job, most=None if sizes else 100)


def root(share: float) -> Callable[[int], int]:
    return lambda n: max(3, int(n**share))


F = Feature
MODELS = [
    F("from_pairs", lambda P, R, state, action: bw.from_pairs(P, R, state, action, copy=False), "QuantEcon", ddp_of),
    F(
        "from_pairs, copied and named",
        lambda P, R, state, action, names: bw.from_pairs(P, R, state, action, states=names),
    ),
    F(
        "from_arrays and solve",
        lambda dense: bw.solve(bw.from_arrays(*dense, axes="state,action,next"), bw.Discounted(0.98), tol=1e-6),
        "QuantEcon",
        lambda dense: qe().DiscreteDP(dense[1], dense[0], 0.98).solve("mpi", epsilon=1e-6, k=5),
    ),
    F("from_arrays, a chain", lambda mc: bw.from_arrays(mc, copy=False), "QuantEcon", lambda mc: qe().MarkovChain(mc)),
    F("from_rates", lambda rates: bw.from_rates(rates)),
    F("from_table", lambda frame: bw.from_table(frame)),
    F("from_function", lambda n: bw.from_function(0, (0, 1), wear(n))),
    F("from_gymnasium", lambda toy_text: bw.from_gymnasium(toy_text)),
    F("part_from_pairs", lambda P, R, state, action: bw.part_from_pairs(P, R, state, action, comm=alone())),
    F("read_part and gather", lambda model_npz: bw.gather(bw.read_part(model_npz, alone()))),
    F("set_threads", lambda: bw.set_threads(None), most=100),
    F("Model.under", lambda model, solution: model.under(solution.policy)),
    F("Model.actions_at, every state", lambda model, names: [*map(unseen(model).actions_at, names)]),
    F("Policy.of a dict", lambda model, policy: bw.Policy.of(unseen(model), policy)),
    F("Policy, every state", lambda solution: dict(solution.policy)),
    F("Policy.table", lambda solution: solution.policy.table()),
    F("Solution.value, every state", lambda solution, names: [*map(solution.value, names)]),
    F("Solution.table", lambda solution: replace(solution).table()),
    F("Solution, printed", lambda solution: repr(replace(solution))),
    *(example(name) for name in ("car_replacement", "corner_grid", "five_state_walk", "gridworld", "jump_grid")),
    *(example(name) for name in ("jacks_car_rental", "maintenance", "russell_norvig")),
    example("admission_queue", capacity=int),
    example("ehrenfest", balls=int),
    example("forest", ages=int),
    example("gambler", goal=root(0.5)),
    example("garnet", states=int),
    example("inventory", capacity=root(0.5)),
    example("lost_sales"),
    example("perishable"),
    example("random_walk", last=int),
    example("savings", wealth_levels=root(0.5)),
    example("tandem_queues", capacity=root(0.5)),
]


def method(name: str, theirs: str, most: int | None = None) -> Feature:
    def peer(ddp: Any) -> Any:
        return ddp.solve(theirs, epsilon=1e-6, max_iter=10**6)

    return F(f"solve by {name}", lambda model: bw.solve(model, D, method=name, tol=1e-6), "QuantEcon", peer, most)


def shape(name: str, of: Callable[..., bw.Model]) -> list[Feature]:
    def solving(objective: bw.Objective) -> Callable[..., Any]:
        def job(**inputs: bw.Model) -> bw.Solution:
            return bw.solve(of(**inputs), objective)

        job.__wrapped__ = of
        return job

    objectives = [bw.Discounted(0.999), bw.Horizon(20), bw.Total(minimize=True), bw.Average(), bw.Reach(4)]
    return [F(f"solve {type(objective).__name__}, {name}", solving(objective)) for objective in objectives]


SOLVING = [
    method("auto", "mpi"),
    method("policy_iteration", "pi"),
    method("modified_policy_iteration", "mpi"),
    method("value_iteration", "vi", 100_000),
    F("solve by gauss_seidel", lambda model: bw.solve(model, D, method="gauss_seidel", tol=1e-6), most=100_000),
    F(
        "solve by linear_program",
        lambda model: bw.solve(model, D, method="linear_program"),
        "QuantEcon",
        lambda ddp: ddp.to_product_form().solve("lp"),
        100,
    ),
    F("solve by enumeration", lambda: bw.solve(bw.examples.forest(8), HALF, method="enumeration"), most=100),
    F(
        "solve Horizon",
        lambda model: bw.solve(model, bw.Horizon(50, 0.98)),
        "QuantEcon",
        lambda ddp: qe().backward_induction(ddp, 50),
    ),
    F("solve with a temperature", lambda model: bw.solve(model, D, temperature=0.1)),
    F("solve Horizon with a temperature", lambda model: bw.solve(model, bw.Horizon(50, 0.98), temperature=0.1)),
    F("Model.with_rewards", lambda model, R: model.with_rewards(R)),
    F("gradient", lambda solution, n: bw.gradient(solution, np.ones(n)).rewards),
    F("gradient, ranked", lambda solution, n: bw.gradient(solution, np.ones(n)).ranked()),
    F("by_step and solve", lambda model: bw.solve(bw.by_step([model, replace(model)] * 25), bw.Horizon(50, 0.98))),
    F("with_mortality and cohort", _aged_cohort),
    F("from_arrays and solve, n draws of 4 states", lambda draws: bw.solve(_batch(*draws), bw.Discounted(0.98))),
    F("from_arrays and evaluate, n draws", lambda draws: bw.evaluate(_batch(*draws), bw.Horizon(50), [0, 1, 0, 1])),
    F("from_arrays and cohort, n draws", lambda draws: bw.cohort(_batch(*draws), 10, [0, 1, 0, 1], start=0).totals),
    F("cohort", lambda chain: bw.cohort(chain, 50, start=chain.states[0]), "SciPy", _cohort_trace),
    F("solve Horizon, by Simpson's rule", lambda model: bw.solve(model, bw.Horizon(50, 0.98, counting="simpson"))),
    F(
        "solve Horizon, n steps",
        lambda tiny, n: bw.solve(tiny.model, bw.Horizon(n, 0.98)),
        "QuantEcon",
        lambda tiny, n: qe().backward_induction(tiny.ddp, n),
    ),
    F(
        "solve Horizon, n steps of a cycle",
        lambda n: bw.solve(bw.from_arrays(np.eye(7)[np.arange(-1, 6)], np.arange(7)), bw.Horizon(n)),
        "QuantEcon",
        lambda n: qe().backward_induction(
            qe().DiscreteDP(np.arange(7.0)[:, None], np.eye(7)[np.arange(-1, 6), None], 1), n
        ),
    ),
    F(
        "solve Total",
        lambda ending: bw.solve(ending, bw.Total(minimize=True)),
        "Storm",
        lambda storm_ending: storm_check(storm_ending, 'Rmin=? [F "goal" | "trap"]'),
    ),
    F(
        "solve Until",
        lambda model: bw.solve(model, bw.Until("goal", minimize=True)),
        "Storm",
        lambda storm: storm_check(storm, 'Rmin=? [F "goal"]'),
    ),
    F(
        "solve Reach",
        lambda model: bw.solve(model, bw.Reach("goal", "trap")),
        "Storm",
        lambda storm: storm_check(storm, 'Pmax=? [!"trap" U "goal"]'),
    ),
    F(
        "solve Reach within 50",
        lambda model: bw.solve(model, bw.Reach("goal", within=50)),
        "Storm",
        lambda storm: storm_check(storm, 'Pmax=? [F<=50 "goal"]'),
    ),
    F(
        "solve Average",
        lambda model: bw.solve(model, bw.Average()),
        "Storm",
        lambda storm: storm_check(storm, "Rmax=? [LRA]"),
    ),
    *shape("n/3 components", lambda cascade: cascade),
    *shape("n actions", lambda wide: wide),
    *shape("n successors", lambda fan: fan),
    F(
        "evaluate",
        lambda model, solution: bw.evaluate(model, D, solution.policy),
        "QuantEcon",
        lambda ddp, solution: ddp.evaluate_policy(solution.policy.choice % 3),
    ),
    F("evaluate, a random policy", lambda model: bw.evaluate(model, D, bw.Policy.uniform(model))),
    F(
        "improve",
        lambda model, solution: bw.improve(model, D, solution.values),
        "QuantEcon",
        lambda ddp, solution: ddp.compute_greedy(solution.values),
    ),
    F("q_values", lambda model, solution: bw.q_values(model, D, solution.values)),
    F("backup_along", lambda model, names: bw.backup_along(model, D, [names])),
    F(
        "discounted_return",
        lambda R: bw.discounted_return(R, 0.98),
        "SciPy",
        lambda R: lfilter([1], [1, -0.98], R[::-1])[-1],
    ),
]

CHAINS = [
    F("classes", lambda chain: bw.classes(chain), "QuantEcon", lambda mc: qe().MarkovChain(mc).period),
    F(
        "stationary",
        lambda chain: bw.stationary(chain),
        "QuantEcon",
        lambda mc: qe().MarkovChain(mc).stationary_distributions,
    ),
    F(
        "from_arrays and stationary",
        lambda mc: bw.stationary(bw.from_arrays(mc)),
        "QuantEcon",
        lambda mc: qe().MarkovChain(mc).stationary_distributions,
    ),
    F("long_run", lambda chain: bw.long_run(chain)),
    F("return_times", lambda chain: bw.return_times(chain)),
    F("distribution", lambda chain: bw.distribution(chain, 100)),
    F("long_run, rates", lambda timed: bw.long_run(timed)),
    F("distribution, rates", lambda timed: bw.distribution(timed, [1, 10, 100])),
    F("evaluate Horizon, rates", lambda timed: bw.evaluate(timed, bw.Horizon(100))),
    F("absorption", lambda absorbing: bw.absorption(absorbing).table()),
    F("visits", lambda absorbing: bw.visits(absorbing)),
]

EXPERIENCE = [
    F(
        "simulate",
        lambda chain, steps: bw.simulate(chain, steps=steps),
        "QuantEcon",
        lambda mc, steps: qe().MarkovChain(mc).simulate_indices(steps, 0),
    ),
    F("monte_carlo", lambda model, solution: bw.monte_carlo(model, HALF, solution.policy, episodes=10)),
    F("to_gymnasium", lambda model, n: walked(bw.to_gymnasium(model), n // 10)),
    F("read_log, a frame", lambda log_frame: bw.read_log(log_frame)),
    F("read_log, CSV", lambda log_csv: bw.read_log(log_csv), "pandas*", lambda log_csv: pd.read_csv(log_csv)),
    F("Log.table", lambda log: log.table()),
    F("fit", lambda log: bw.fit(log, unknown="drop").model, "QuantEcon", lambda log: qe().estimate_mc(log.state)),
    F("fit, order 2", lambda log: bw.fit(log, order=2, unknown="drop").model),
    F("attribution", lambda paths: bw.attribution(paths, order=2).table()),
    F("fit_rates, visits", lambda visits: bw.fit_rates(visits, observed="visits").table()),
    F("fit_rates, events", lambda visits: bw.fit_rates(visits, observed="events").table()),
    F(
        "discretize, rates",
        lambda queue: bw.discretize(queue, 1),
        "SciPy*",
        lambda queue: expm(queue.generator().toarray()),
    ),
    F("discretize, a part of a step", lambda yearly: bw.discretize(yearly, 1 / 12, nearest=True)),
    F("to_rates", lambda yearly: bw.to_rates(yearly, nearest=True)),
    F("Fit.table", lambda log: bw.fit(log).table()),
    F(
        "read_log and fit, one walk",
        lambda walk: bw.fit(bw.read_log(walk)).model,
        "QuantEcon",
        lambda walk: qe().estimate_mc(walk),
    ),
    F("read_log, markov_test and fit", lambda log_csv: tested_and_fitted(bw.read_log(log_csv))),
    F("markov_test", lambda log: bw.markov_test(log, seed=0)),
    F("recommend", lambda log: bw.recommend(log, bw.Discounted(0.9), seed=0)),
    F("first_visit_values", lambda log: bw.first_visit_values(log, HALF)),
    F("td_values", lambda log: bw.td_values(log, HALF)),
    F("q_learning", lambda model, n: bw.q_learning(model, D, episodes=n, steps=10, seed=0)),
    F("sarsa", lambda model, n: bw.sarsa(model, D, episodes=n, steps=10, seed=0)),
]


FILES = [
    F("read .csv", lambda model_csv: bw.read(model_csv), "pandas*", lambda model_csv: pd.read_csv(model_csv)),
    F("read .parquet", lambda model_parquet: bw.read(model_parquet)),
    F(
        "read .xlsx",
        lambda model_xlsx: bw.read(model_xlsx),
        "pandas*",
        lambda model_xlsx: pd.read_excel(model_xlsx),
        100,
    ),
    F("read .npz", lambda model_npz: bw.read(model_npz)),
    F("read .tra", lambda model_tra: bw.read(model_tra)),
    F("read .mdp", lambda model_mdp: bw.read(model_mdp)),
    F(
        "read .drn",
        lambda model_drn: bw.read(model_drn),
        "Storm",
        lambda model_drn: stormpy().build_model_from_drn(str(model_drn)),
    ),
    F(
        "read .umb",
        lambda model_umb: bw.read(model_umb),
        "Storm",
        lambda model_umb: stormpy().build_model_from_umb(str(model_umb)),
    ),
    F(
        "read .umb, gzipped",
        lambda gzipped_umb: bw.read(gzipped_umb),
        "Storm",
        lambda gzipped_umb: stormpy().build_model_from_umb(str(gzipped_umb)),
    ),
    F(
        "write .csv",
        lambda model, folder: bw.write(model, folder / "out.csv"),
        "pandas",
        lambda frame, folder: frame.to_csv(folder / "out.csv", index=False),
    ),
    F(
        "write .parquet",
        lambda model, folder: bw.write(model, folder / "out.parquet"),
        "pandas",
        lambda frame, folder: frame.to_parquet(folder / "out.parquet"),
    ),
    F(
        "write .xlsx",
        lambda model, folder: bw.write(model, folder / "out.xlsx"),
        "pandas",
        lambda frame, folder: frame.to_excel(folder / "out.xlsx", index=False),
        100,
    ),
    F("write .npz", lambda model, folder: bw.write(model, folder / "out.npz")),
    F("write .tra", lambda model, folder: bw.write(model, folder / "out.tra")),
    F("write .mdp", lambda model, folder: bw.write(model, folder / "out.mdp")),
    F(
        "write .drn",
        lambda model, folder: bw.write(model, folder / "out.drn"),
        "Storm",
        lambda storm, folder: stormpy().io.export_to_drn(storm, str(folder / "out.drn")),
    ),
    F(
        "write .umb",
        lambda model, folder: bw.write(model, folder / "out.umb"),
        "Storm",
        lambda storm, folder: storm_umb(storm, str(folder / "out.umb")),
    ),
    F("read_policy", lambda policy_csv, model: bw.read_policy(policy_csv, unseen(model))),
    F("write_policy", lambda solution, folder: bw.write_policy(solution.policy, folder / "out.csv")),
    F("read_solution", lambda solution_json, model: bw.read_solution(solution_json, model)),
    F("write_solution .csv", lambda solution, folder: bw.write_solution(replace(solution), folder / "out.csv")),
    F("write_solution .json", lambda solution, folder: bw.write_solution(solution, folder / "out.json")),
]

EXPLAINING = [
    F("solve, plain", lambda model, objective: bw.solve(model, objective)),
    F("compare", lambda model, objective, policy: bw.compare(model, objective, {"push": policy})),
    F(
        "sweep",
        lambda model, objective, nudges, nudged: bw.sweep(model, objective, nudges, action=nudged, change="add"),
    ),
    F("worst_case", lambda model, objective, radius: bw.worst_case(model, objective, radius=radius)),
    F("best_case", lambda model, objective, radius: bw.best_case(model, objective, radius=radius)),
    F(
        "solve_constrained",
        lambda budgeted, objective, budgets: bw.solve_constrained(budgeted, objective, at_most=budgets),
    ),
    F("cost_effectiveness", lambda budgeted: bw.cost_effectiveness(budgeted, cost=bw.Discounted(0.97), effect=D)),
    F("sensitivity, a function", lambda: sick_sicker.analysed(10_000), most=100),
    F("sensitivity, counts", lambda counted: bw.sensitivity(counted, bw.Discounted(0.98), draws=20), most=100_000),
    F("report, a model", lambda model, folder: bw.report(model, D, folder / "out.html")),
    F("report, a log", lambda log, folder: bw.report(log, bw.Discounted(0.9), folder / "out.html")),
    F("plot.bounds", lambda traced: drawn(bw.plot.bounds(traced))),
    F("plot.gap", lambda traced: drawn(bw.plot.gap(traced))),
    F("plot.rounds", lambda traced: drawn(bw.plot.rounds(traced))),
    F("plot.grid", lambda traced: drawn(bw.plot.grid(traced))),
    F("plot.line", lambda numbered: drawn(bw.plot.line(numbered))),
    F("plot.diagram", lambda solution, names: drawn(bw.plot.diagram(solution, states=names[:8]))),
    F("plot.cohort", lambda solution: drawn(bw.plot.cohort(solution, 50))),
    F("plot.rewards", lambda solution: drawn(bw.plot.rewards(bw.cohort(solution.model, 50, solution.policy)))),
    F("plot.matrix", lambda solution: drawn(bw.plot.matrix(solution)), most=100),
    F("plot.reach", lambda chain, names: drawn(bw.plot.reach(chain, bw.Reach(names[1], within=20)))),
    F("plot.schedule", lambda model: drawn(bw.plot.schedule(bw.solve(model, bw.Horizon(20))))),
    F("plot.choices", lambda model: drawn(bw.plot.choices(bw.solve(model, D, temperature=1)))),
    F("plot.comparison", lambda comparison: drawn(bw.plot.comparison(comparison))),
    F("plot.plane", lambda uncertain: drawn(bw.plot.plane(uncertain)), most=100),
    F("plot.acceptability", lambda uncertain: drawn(bw.plot.acceptability(uncertain)), most=100),
    F("plot.attribution", lambda paths: drawn(bw.plot.attribution(bw.attribution(paths)))),
    F("plot.tornado", lambda uncertain: drawn(bw.plot.tornado(uncertain, 100_000)), most=100),
    F("plot.sweep", lambda swept: drawn(bw.plot.sweep(swept))),
]

FUNCTIONS = [*MODELS, *SOLVING, *CHAINS, *EXPERIENCE, *FILES, *EXPLAINING]

# The words in braces name inputs.
COMMANDS = [
    "solve {model_npz} --discount 0.98",
    "solve {model_csv} --discount 0.98",
    "solve {model_npz} --discount 0.98 --json",
    "solve {model_npz} --discount 0.98 --out {folder}/out.csv",
    "solve car_replacement --horizon {n}",
    "evaluate {model_npz} --discount 0.98 --policy {policy_csv}",
    "check {model_csv}",
    "convert {model_npz} {folder}/out.drn",
    "analyze {chain_npz}",
    "cohort {model_npz} --policy uniform --steps 50",
    "compare {model_npz} --discount 0.98 --policy uniform",
    "sweep {model_npz} --discount 0.98 --action hold --change add --between 0 1",
    "cost-effectiveness {model_npz} --discount 0.98 --cost yield --effect 1",
    "sensitivity {log_csv} --log --discount 0.9 --draws 20",
    "report {model_npz} --discount 0.98 --out {folder}/out.html",
    "simulate {model_npz} --policy uniform --episodes {n} --steps 10 --out {folder}/out.csv",
    "fit {log_csv}",
    "attribution {paths_csv} --order 2",
    "fit-rates {visits_csv} --observed visits",
    "discretize {queue_csv} --step 1 --out {folder}/out.npz",
    "markov-test {log_csv}",
    "recommend {log_csv} --discount 0.9",
]
