"""Each term in plain words, for the pages."""

INTERVAL = "where the figure would likely lie for other rows from the same source"
RANK = "the best and the worst place that these rows allow. All the ranges hold together at 95%"
NOT_CAUSE = "This is about prediction. It doesn't show that changing a column would change the outcome."

VERDICTS = {
    "replaceable": "others stand in for it, but they can't all go",
    "needed": "a refit without it is worse",
    "harmful": "a refit without it is better",
    "used": "it carries signal or the model relies on it, but a refit may not miss it",
    "borderline": (
        "its interval is above 0, but among so many columns that may be chance, so it counts as no evidence"
    ),
    "no evidence": "these rows can't show that it matters",
}

METHODS = {
    "share": "Each column's fair part of all that the columns can predict.",
    "sage": "Each column's fair part of what this model gains over guessing.",
    "drop_column": "How much worse the model gets when it is fitted again without the column.",
    "permutation": "How much worse the model does when the column's values are shuffled between the rows.",
    "conditional": "How much worse the model does when similar rows trade the column's values.",
    "shap": "How far the column moves a row's prediction, on average.",
    "shap_interaction": "How far a pair of columns moves a row's prediction, beyond what each does alone.",
    "surrogate": (
        "How much the trees' splits gain from the column, counting those for which it could stand in."
    ),
    "split_count": "How often the trees split on the column.",
    "impurity": "How much the trees' splits on the column improve the fit to the training rows.",
    "oob_impurity": (
        "How much each tree's splits on the column improve the fit to the rows that it didn't see."
    ),
    "total_gain": "How much the trees' splits on the column improve the fit to the training rows, in all.",
    "mean_gain": "How much a split on the column improves the fit to the training rows, on average.",
    "total_cover": "How many training rows pass through splits on the column, in all.",
    "mean_cover": "How many training rows pass through a split on the column, on average.",
    "prediction_change": (
        "How far the trees' predictions differ between the two sides of splits on the column."
    ),
    "loss_change": "How much worse the model does when the column's part is taken out of each prediction.",
}
