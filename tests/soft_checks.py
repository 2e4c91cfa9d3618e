"""scikit-learn's common checks that a clusterer with `predict_proba` cannot pass."""


def expected_failures(_):
    drawn = "weights act as copies in random draws only in distribution"
    shaped = "the check takes any estimator with predict_proba for a classifier"
    return {
        "check_sample_weight_equivalence_on_dense_data": drawn,
        "check_sample_weight_equivalence_on_sparse_data": drawn,
        "check_estimator_sparse_array": shaped,
        "check_estimator_sparse_matrix": shaped,
    }
