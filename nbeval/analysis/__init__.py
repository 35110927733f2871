"""Analyses: tables of trials in, frozen results out."""
