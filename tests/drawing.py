"""What a chart draws, as a table."""

import pandas as pd

from pqlab.charts import style


def drawn(chart, column):
    """The rows of every one of its data sets that has this column."""
    tables = [pd.DataFrame(rows) for rows in style.spec(chart)["datasets"].values()]
    return pd.concat([table for table in tables if column in table], ignore_index=True)
