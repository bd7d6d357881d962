<!-- A first guess at a double pendulum with a motor at each joint: two point masses, and no friction.
     Both angles are 0 hanging down, and each control is a torque in N m. -->
<mujoco model="pendulum">
  <compiler angle="radian" autolimits="true"/>
  <option timestep="0.002" integrator="RK4"/>
  <size nconmax="1" njmax="8"/>

  <default>
    <joint axis="0 1 0"/>
    <geom type="capsule" size="0.012" contype="0" conaffinity="0" rgba="0.35 0.4 0.5 1"/>
    <motor ctrlrange="-6 6"/>
  </default>

  <worldbody>
    <light pos="0 -1 2" directional="true"/>
    <body name="upper" pos="0 0 0.7">
      <joint name="shoulder"/>
      <inertial mass="0.6" pos="0 0 -0.2" diaginertia="1e-6 1e-6 1e-6"/>
      <geom fromto="0 0 0  0 0 -0.2"/>
      <body name="lower" pos="0 0 -0.2">
        <joint name="elbow"/>
        <inertial mass="0.6" pos="0 0 -0.3" diaginertia="1e-6 1e-6 1e-6"/>
        <geom fromto="0 0 0  0 0 -0.3"/>
        <geom type="sphere" size="0.035" pos="0 0 -0.3" rgba="0.9 0.55 0.15 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="shoulder" joint="shoulder"/>
    <motor name="elbow" joint="elbow"/>
  </actuator>
</mujoco>
