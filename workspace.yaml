load_from:
  - python_module:
      module_name: arcuate.definitions
      location_name: arcuate
