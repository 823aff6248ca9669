"""Estimators that each answer one question of the report. Profiles name them by import path."""
