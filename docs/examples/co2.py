"""Split the Mauna Loa CO2 record into trend and season, fill its gaps and forecast it.

Usage: python co2.py PICTURE.png

The weekly record (Keeling and Whorf, 1958 to 2001) comes with statsmodels.
"""

import sys
import time
from datetime import date
from pathlib import Path

import matplotlib.pyplot as plt
from statsmodels.datasets import co2

from lenticulum.models import Season, StateSpace, Trend
from lenticulum.plot import draw_band

WEEKS_A_YEAR = 365.25 / 7
FORECAST_WEEKS = 260


def draw(path, record, past, future):
    with plt.rc_context({"date.converter": "concise"}):
        figure, axes = plt.subplot_mosaic("AA;BB;CD", figsize=(11, 9), layout="constrained")
        for key, title in {"A": "Trend", "C": "The gap of 1964, filled", "D": "Forecast"}.items():
            draw_band(past["trend"], label="trend", color="C0", ax=axes[key])
            axes[key].plot(record, ".", color="0.25", markersize=2, label="readings")
            axes[key].set(title=title, ylabel="CO₂ (ppm)")
        draw_band(past["season"], color="C2", ax=axes["B"])
        draw_band(past.reading, color="C1", ax=axes["C"])
        draw_band(future, label="forecast", color="C1", ax=axes["D"])
        axes["C"].set(xlim=(date(1963, 3, 1), date(1965, 6, 1)), ylim=(314, 324))
        axes["D"].set(xlim=(date(1999, 1, 1), future.index[-1]), ylim=(360, None))
        axes["B"].set(title="Season", ylabel="ppm")
        for key in "AD":
            axes[key].legend(loc="upper left")
        figure.suptitle("Weekly CO₂ at Mauna Loa, with 95% intervals")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)


def main(path):
    record = co2.load_pandas().data["co2"]
    began = time.perf_counter()
    model = StateSpace(Trend() + Season(WEEKS_A_YEAR, harmonics=3)).fit(record)
    past, future = model.smooth(record), model.forecast(record, FORECAST_WEEKS)
    seconds = time.perf_counter() - began

    print(f"{len(record):,} weeks, {record.isna().sum()} missing")
    for name, value in model.learned.params.items():
        print(f"{name:16}{value:10.3g} ± {model.learned.std_errors[name]:.2g}")
    print(f"log evidence {past.log_evidence:.3f}")
    mean, std = future.mean.iloc[-1], future.std.iloc[-1]
    print(f"forecast for {future.index[-1]:%Y-%m-%d}: {mean:.1f} ± {std:.1f} ppm")
    print(f"{seconds:.1f} s, loading or compiling the kernels included")
    draw(path, record, past, future)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "co2.png"))
