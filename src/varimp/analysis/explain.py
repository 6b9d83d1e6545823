"""Everything that can be said about a saved model, side by side."""

from dataclasses import replace
from os import PathLike

from varimp.errors import InputError
from varimp.methods.builtin import read_builtin
from varimp.methods.compare import compare
from varimp.models.fitted import Fitted
from varimp.results.comparison import Comparison
from varimp.results.importance import Importance
from varimp.trees.importances import kinds_of


def explain(path: str | PathLike[str]) -> Comparison | Importance:
    """Every built-in kind that the model has, against its default one."""
    fitted = Fitted(path, None)
    assert fitted.imported is not None
    results = {kind: read_builtin(fitted, None, kind, None, None) for kind in kinds_of(fitted.imported)}
    if not results:
        raise InputError(f"{path} has no built-in importances: {fitted.imported.obstacle}.")
    reference = results[fitted.imported.default_kind]
    return (
        replace(compare(results, reference.method), notes=reference.notes) if len(results) > 1 else reference
    )
