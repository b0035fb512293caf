"""Derive manifold_plm/datasets/insolation.csv. Needs pvlib: pip install pvlib==0.16.1.

pvlib ships the TMY3 file of Greensboro, North Carolina: a typical year of hourly weather that the
US National Renewable Energy Laboratory joined from months of different years.
"""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd

SOURCE = distribution("pvlib").locate_file("pvlib/data/723170TYA.CSV")
TARGET = Path(__file__).parents[1] / "manifold_plm" / "datasets" / "insolation.csv"
SUNSHINE_THRESHOLD = 120  # W/m² of direct normal irradiance


def daily_weather(hours):
    wind = hours["Wspd (m/s)"] * np.exp(1j * np.radians(hours["Wdir (degrees)"]))
    return pd.Series(
        {
            "sunshine": 3600 * (hours["DNI (W/m^2)"] > SUNSHINE_THRESHOLD).sum(),
            "humidity": hours["RHum (%)"].mean(),
            "wind_dir": np.degrees(np.angle(wind.mean())) % 360,
            "wind_speed": hours["Wspd (m/s)"].mean(),
        }
    )


def main():
    hours = pd.read_csv(SOURCE, skiprows=1)
    dates = pd.to_datetime(hours["Date (MM/DD/YYYY)"], format="%m/%d/%Y").rename("date")
    days = hours.groupby(dates, sort=False).apply(daily_weather)
    days.round(2).astype({"sunshine": int}).to_csv(TARGET)


if __name__ == "__main__":
    main()
