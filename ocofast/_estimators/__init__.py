"""What the scikit-learn and River estimators are made of."""
