"""Measuring modes: bill, evidence and answer quality."""
