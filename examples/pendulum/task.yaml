# A double pendulum, to fit to the logs of a real one; docs/fit.md says where those are.
model: model.xml
observe: [joints]

# It is paid for holding its tip high.
reward:
  -0.2 * cos(shoulder) - 0.3 * cos(shoulder + elbow): 1

# What is known only roughly. The middle of each range is the first guess.
param:
  mass:upper: 0.45:0.75
  mass:lower: 0.45:0.75
  com:upper[2]: plus -0.04:0.04
  com:lower[2]: plus -0.04:0.04
