"""Batches. `runs` takes each call. `cells` turns rows into checked requests, by way of `templates` and `file_names`.
`planner` compares them with what was bought (`lookup`), the files in place (`outputs`) and the budgets (`funding`).
`admission` writes the difference, in the steps of `writing`. `takes`, `verdicts` and `redo` come after the pictures.
"""
