defaults: {inputs: [cifs/], mem: 200M, max_mem: 1G, time: 2min}
campaigns:
  density: {python: "analyses.py:density"}
  geometry: {python: "analyses.py:geometry"}
  topology: {python: "analyses.py:topology"}
