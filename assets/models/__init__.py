"""Training, model versions, promotion and prediction."""
