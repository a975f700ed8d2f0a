"""The statistics of BEL: arrays in, arrays out, members in rows. Knows no CO2."""
