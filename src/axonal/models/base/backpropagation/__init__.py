"""What the estimators share that train by backpropagation, as scikit-learn's MLP does."""
