"""Each side's way to rate a history. Each gives the means and variances of every curve."""

from statistics import NormalDist

import numpy as np

SIGMA, GAMMA, DRAWS = 1.6, 0.01, 0.23


def players_of(job):
    return np.unique([job.first, job.second]).tolist()


def by_leads(job, run):
    """Compare each game's lead, since the common level is what unconverged peers have not found."""
    players = np.unique([job.first, job.second], return_inverse=True)[1].reshape(2, -1)
    nodes = np.unique(players + 1j * job.day, return_inverse=True)[1].reshape(2, -1)
    run.summarise = lambda answer: (np.subtract(*np.asarray(answer[0])[nodes]), answer[1])
    return run


def ours(job, tol):
    from lenticulum.models import rate

    players = players_of(job)

    def run():
        options = {"sigma": SIGMA, "gamma": GAMMA, "draw_probability": DRAWS, "tol": tol}
        ratings = rate(*job[:3], time=job.day, joint=False, **options)
        curves = [ratings.curve(player)[1] for player in players]
        return [np.concatenate([getattr(c, name) for c in curves]) for name in ("mean", "var")]

    return run


def lenticulum_football(job):
    return by_leads(job, ours(job, 1e-3))


def lenticulum_settled(job):
    return ours(job, 1e-6)


def lenticulum_history(job):
    return ours(job, 1e-3)


def through_time(job, **limits):
    """By default it stops after 30 iterations."""
    import trueskillthroughtime as ttt

    teams = [[[a], [b]] for a, b in zip(job.first.tolist(), job.second.tolist(), strict=True)]
    results, players = [[outcome, 0] for outcome in job.outcome.tolist()], players_of(job)

    def run():
        history = ttt.History(
            teams, results, job.day.tolist(), sigma=SIGMA, gamma=GAMMA, p_draw=DRAWS
        )
        history.convergence(verbose=False, **limits)
        curves = history.learning_curves()
        skills = [skill for player in players for _, skill in curves[player]]
        return [skill.mu for skill in skills], [skill.sigma**2 for skill in skills]

    return run


def ttt_football(job):
    return by_leads(job, through_time(job))


def ttt_settled_settled(job):
    return through_time(job, epsilon=1e-8, iterations=5000)


def kickscore_football(job):
    """Its unit of skill is √2·β. It gives up, unconverged, after its default 100 iterations."""
    import kickscore

    players = players_of(job)
    debuts = [job.day[(job.first == player) | (job.second == player)].min() for player in players]

    def run():
        model = kickscore.TernaryModel(margin=NormalDist().inv_cdf((1 + DRAWS) / 2))
        for player, debut in zip(players, debuts, strict=True):
            model.add_item(player, kickscore.kernel.Wiener(GAMMA**2 / 2, debut, SIGMA**2 / 2))
        for a, b, outcome, day in zip(*(column.tolist() for column in job), strict=True):
            model.observe(*(([a], [b]) if outcome >= 0 else ([b], [a])), day, tie=outcome == 0)
        model.fit()
        curves = [np.array(model.item[player].scores) for player in players]
        curves = np.hstack([c[:, np.unique(c[0], return_index=True)[1]] for c in curves])
        return curves[1] * 2**0.5, curves[2] * 2

    return by_leads(job, run)
