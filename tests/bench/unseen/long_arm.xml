<!-- An industrial arm of seven joints and 17 kg, on stiff servos, with a reach of 90 cm. -->
<mujoco model="long_arm">
  <compiler angle="radian" autolimits="true"/>
  <option timestep="0.005"/>
  <default>
    <joint range="-2.6 2.6" armature="0.2" damping="25"/>
    <geom type="capsule" size="0.045" contype="0" conaffinity="0" density="2000"/>
    <position kp="600" ctrlrange="-2.6 2.6" forcerange="-90 90"/>
  </default>
  <worldbody>
    <body>
      <joint name="j1"/><geom fromto="0 0 0  0 0 0.3"/>
      <body pos="0 0 0.3">
        <joint name="j2" axis="0 1 0"/><geom fromto="0 0 0  0 0 0.15"/>
        <body pos="0 0 0.15">
          <joint name="j3"/><geom fromto="0 0 0  0 0 0.2"/>
          <body pos="0 0 0.2">
            <joint name="j4" axis="0 1 0"/><geom fromto="0 0 0  0 0 0.15"/>
            <body pos="0 0 0.15">
              <joint name="j5"/><geom fromto="0 0 0  0 0 0.2" size="0.035"/>
              <body pos="0 0 0.2">
                <joint name="j6" axis="0 1 0"/><geom fromto="0 0 0  0 0 0.08" size="0.035"/>
                <body name="hand" pos="0 0 0.08">
                  <joint name="j7"/><geom fromto="0 0 0  0.03 0 0.12" size="0.03"/>
                  <site name="tip" pos="0.03 0 0.12"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="j1"/><position joint="j2"/><position joint="j3"/><position joint="j4"/>
    <position joint="j5"/><position joint="j6"/><position joint="j7"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0.3 0 1.5 0 0.9 0" ctrl="0 0.3 0 1.5 0 0.9 0"/>
  </keyframe>
</mujoco>
