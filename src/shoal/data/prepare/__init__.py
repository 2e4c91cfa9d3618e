"""Choosing a table's columns, and preparing them so that no unit, long tail or gap decides a fit."""
