"""The reported accuracy is that of the served answers."""

import pytest

import recokit


def test_evaluation_scores_what_recommend_batch_returns(model, later_shop):
    sessions = [*later_shop, ["green tent", "never seen", "green tent"]]
    examples = [(session[:i], session[i]) for session in sessions for i in range(1, len(session))]
    answers = model.recommend_batch([prefix for prefix, _ in examples], 5)
    ranks = [
        rank
        for (_, target), answer in zip(examples, answers, strict=True)
        for rank, (item, _) in enumerate(answer, 1)
        if item == target
    ]
    result = model.evaluate(sessions, k=5)
    assert result["examples"] == len(examples)
    assert result["unseen_targets"] == sum(target not in model.item_ids for _, target in examples) > 0
    assert result["P@5"] == pytest.approx(100 * len(ranks) / len(examples), abs=1e-3)
    assert result["MRR@5"] == pytest.approx(100 * sum(1 / rank for rank in ranks) / len(examples), abs=1e-3)


def test_ties_never_favour_the_target():
    # Every item is equally popular, and each is the target once: a fair list of 5 finds exactly 5 of the 100.
    model = recokit.Recommender.baseline("popularity").fit([[i, i + 1] for i in range(0, 100, 2)])
    assert model.evaluate([[0, i] for i in range(100)], k=5)["P@5"] == 5


@pytest.mark.parametrize("replay", [False, True])
def test_evaluating_teaches_the_model_nothing(model, later_shop, replay):
    before = model.recommend_batch(later_shop)
    model.evaluate([["green tent", "new"]] * 50, replay=replay)
    assert model.recommend_batch(later_shop) == before
    assert "new" not in model


def test_each_stage_beats_the_one_before(model, shop, later_shop):
    popularity, knn = (recokit.Recommender.baseline(name).fit(shop) for name in ("popularity", "item-knn"))
    accuracies = [each.evaluate(later_shop)["MRR@20"] for each in (popularity, knn, model)]
    assert accuracies == sorted(accuracies)
    assert accuracies[-1] > 45
