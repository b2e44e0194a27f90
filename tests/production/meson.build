# Brokers as production runs them: with policies, limits, plugins and credentials that change.
