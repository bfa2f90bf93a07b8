"""Model calls: the role table, one retry layer, metering, budgets and recordings. Importing this loads no SDK."""
