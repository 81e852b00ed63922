"""SciPy's statistics and scikit-learn's metrics, wrapped as they are, give their own answers."""

import pytest
from support.corpus import Data
from support.differential import assert_does_the_same
from support.libraries import need

INPUTS = {
    "series": lambda d: [d.positive()],
    "gappy_series": lambda d: [d.gaps(d.positive())],
    "integers": lambda d: [d.labels(50)],
    "table": lambda d: [d.table()],
    "float32_table": lambda d: [d.table("f4")],
    "gappy_table": lambda d: [d.gaps(d.table())],
    "pair": lambda d: d.pair(),
    "float32_pair": lambda d: d.pair("f4"),
    "gappy_pair": lambda d: [d.gaps(x) for x in d.pair()],
    "unequal_pair": lambda d: [d.positive(), d.positive()[1:]],
    "tables": lambda d: [d.table(), d.table()],
    "binary_labels": lambda d: [d.labels(), d.labels()],
    "labels": lambda d: [d.labels(5), d.labels(5)],
    "scores": lambda d: [d.labels(), d.uniform()],
}


def call(name, inputs, raises=(), **keywords):
    label = "-".join([name, inputs, *(f"{key}={value}" for key, value in keywords.items())])
    return pytest.param(name, inputs, raises, keywords, id=label)


STATISTICS = [
    call("skew", "series"),
    call("skew", "float32_table", axis=1, bias=False),
    call("skew", "gappy_series", nan_policy="omit"),
    call("skew", "gappy_series", ValueError, nan_policy="raise"),
    call("kurtosis", "series"),
    call("kurtosis", "table", axis=None, fisher=False, keepdims=True),
    call("kurtosis", "gappy_table", axis=1),
    call("zscore", "series"),
    call("zscore", "integers"),
    call("zscore", "float32_table", axis=1, ddof=1),
    call("zscore", "gappy_table", nan_policy="omit"),
    call("gzscore", "series"),
    call("zmap", "pair"),
    call("variation", "table", ddof=1),
    call("variation", "gappy_table", axis=1, nan_policy="omit"),
    call("sem", "series"),
    call("sem", "gappy_series", nan_policy="omit"),
    call("gmean", "table", axis=1),
    call("hmean", "series"),
    call("pmean", "series", p=3),
    call("gstd", "series"),
    call("moment", "series", order=3),
    call("moment", "table", order=(2, 4)),
    call("describe", "table"),
    call("describe", "gappy_series", nan_policy="omit"),
    call("iqr", "table", axis=0),
    call("median_abs_deviation", "series", scale="normal"),
    call("median_abs_deviation", "gappy_table", nan_policy="omit"),
    call("mode", "integers"),
    call("rankdata", "integers"),
    call("entropy", "table", base=2),
    call("entropy", "pair"),
    call("tmean", "series", limits=(1, 6)),
    call("tvar", "series", limits=(1, 6)),
    call("tmax", "table", upperlimit=6),
    call("trim_mean", "series", proportiontocut=0.1),
    call("circmean", "series"),
    call("kstat", "series", n=3),
    call("pearsonr", "tables", axis=1),
    call("pearsonr", "unequal_pair", ValueError),
    call("spearmanr", "labels"),
    call("linregress", "pair"),
    call("ttest_ind", "pair", equal_var=False),
    call("jarque_bera", "table", axis=0),
]

METRICS = [
    call("metrics.r2_score", "pair"),
    call("metrics.r2_score", "float32_pair"),
    call("metrics.r2_score", "tables", multioutput="raw_values"),
    call("metrics.r2_score", "gappy_pair", ValueError),
    call("metrics.mean_squared_error", "pair"),
    call("metrics.mean_squared_error", "unequal_pair", ValueError),
    call("metrics.root_mean_squared_error", "tables"),
    call("metrics.mean_absolute_error", "float32_pair"),
    call("metrics.mean_absolute_percentage_error", "pair"),
    call("metrics.mean_squared_log_error", "pair"),
    call("metrics.median_absolute_error", "pair"),
    call("metrics.max_error", "pair"),
    call("metrics.explained_variance_score", "pair"),
    call("metrics.mean_pinball_loss", "pair", alpha=0.9),
    call("metrics.mean_poisson_deviance", "pair"),
    call("metrics.log_loss", "scores"),
    call("metrics.brier_score_loss", "scores"),
    call("metrics.roc_auc_score", "scores"),
    call("metrics.accuracy_score", "labels"),
    call("metrics.f1_score", "labels", average="macro"),
    call("metrics.matthews_corrcoef", "binary_labels"),
    call("metrics.confusion_matrix", "labels", normalize="true"),
    call("metrics.pairwise.cosine_similarity", "tables"),
    call("metrics.pairwise.euclidean_distances", "float32_table"),
    call("preprocessing.scale", "table"),
    call("preprocessing.scale", "gappy_table", copy=False),
    call("preprocessing.minmax_scale", "float32_table"),
    call("preprocessing.normalize", "table", norm="l1"),
    call("preprocessing.robust_scale", "table"),
]


def check(library, name, inputs, raises, keywords):
    module, _, name = f"{library}.{name}".rpartition(".")
    function = getattr(need(module), name)
    make = INPUTS[inputs]
    assert_does_the_same(
        function, lambda: make(Data(is_large=True)), keywords=keywords, raises=raises
    )


@pytest.mark.parametrize(("name", "inputs", "raises", "keywords"), STATISTICS)
def test_a_scipy_statistic_does_the_same(name, inputs, raises, keywords):
    check("scipy.stats", name, inputs, raises, keywords)


@pytest.mark.parametrize(("name", "inputs", "raises", "keywords"), METRICS)
def test_a_scikit_learn_function_does_the_same(name, inputs, raises, keywords):
    check("sklearn", name, inputs, raises, keywords)
