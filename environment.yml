# From this folder: micromamba create -f environment.yml (or conda env create -f environment.yml)
name: belkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - coolprop>=6.6
  - contourpy>=1.2
  - filelock>=3.12
  - h5netcdf>=1.3
  - h5py>=3.11
  - ipykernel>=6.29
  - ipywidgets>=8.1
  - joblib>=1.4
  - jupyterlab>=4.2
  - matplotlib-base>=3.9
  - mistune>=3.0
  - netcdf4>=1.7
  - numba>=0.61
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=3.0
  - papermill>=2.6
  - pooch>=1.8
  - psutil>=5.9
  - pydantic>=2.7
  - rasterio>=1.4
  - scikit-learn>=1.5
  - scipy>=1.13
  - seaborn>=0.13
  - shapely>=2.0.6
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - xarray>=2025.10
  - pip
  - pip:
      # belkit itself, which brings latex2mathml
      - --editable .
