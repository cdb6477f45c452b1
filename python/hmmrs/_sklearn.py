"""scikit-learn's metadata routing, which imports it only when it is used."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

_METHODS = (
    "fit",
    "partial_fit",
    "transform",
    "score",
    "predict",
    "predict_proba",
    "predict_log_proba",
)


def routing(estimator: Any) -> Any:
    """Return which optional arguments each method has asked for. At first, that is unset."""
    from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

    if hasattr(estimator, "_metadata_request"):
        return get_routing_for_object(estimator._metadata_request)
    requests = MetadataRequest(owner=type(estimator).__name__)
    for method in _METHODS:
        for name in _metadata(estimator, method):
            getattr(requests, method).add_request(param=name, alias=None)
    return requests


def _metadata(estimator: Any, method: str) -> list[str]:
    if not hasattr(estimator, method):
        return []
    arguments = inspect.signature(getattr(estimator, method)).parameters.values()
    return [each.name for each in arguments if each.default is not each.empty and each.name != "y"]


class Requester:
    """`set_fit_request` and its like, on each class that has the method in question."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._method = name.removeprefix("set_").removesuffix("_request")

    def __get__(self, estimator: Any, owner: type) -> Callable[..., Any]:
        if not hasattr(owner, self._method):
            raise AttributeError(f"a {owner.__name__} has no {self._method}")
        return self._request if estimator is None else functools.partial(self._request, estimator)

    def _request(self, estimator: Any, /, **aliases: bool | str | None) -> Any:
        """Say which arguments scikit-learn should pass on: True, False, or another name."""
        from sklearn import get_config
        from sklearn.utils.metadata_routing import UNCHANGED

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError("first call sklearn.set_config(enable_metadata_routing=True)")
        requests, known = routing(estimator), _metadata(estimator, self._method)
        for name, alias in aliases.items():
            if name not in known:
                raise TypeError(f"{self._method} cannot be passed {name}: choose from {known}")
            if alias is not UNCHANGED:
                getattr(requests, self._method).add_request(param=name, alias=alias)
        # scikit-learn's clone carries over an attribute of this name.
        estimator._metadata_request = requests
        return estimator
