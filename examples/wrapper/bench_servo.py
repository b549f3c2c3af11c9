"""The cocotb test of servo.v, in closed loop with the motor. run.py starts it."""

import os

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from motor import Motor

import accel

CLOCK_US, PWM_CYCLES, SUPPLY_V, STEPS = 4, 255, 12.0, 60
ADC_RANGES, ADC_TOP = np.array([2.0, 30.0]), 4095

scoreboard = accel.Scoreboard(os.environ["SERVO_BUNDLE"])


async def convert(dut, observation):
    """Play the ADC."""
    counts = np.rint((observation / ADC_RANGES + 1) / 2 * ADC_TOP).clip(0, ADC_TOP)
    for channel, count in enumerate(counts):
        dut.adc_channel.value, dut.adc_count.value, dut.adc_valid.value = channel, int(count), 1
        await RisingEdge(dut.clk)
    dut.adc_valid.value = 0


async def mean_volts(dut):
    """Play the H-bridge, once the PWM period under way has ended."""
    await ClockCycles(dut.clk, PWM_CYCLES + 1)
    high_cycles = 0
    for _ in range(PWM_CYCLES):
        await RisingEdge(dut.clk)
        high_cycles += int(dut.pwm.value)
    return SUPPLY_V * (2 * high_cycles / PWM_CYCLES - 1)


@cocotb.test(timeout_time=1, timeout_unit="sec")
async def the_servo_turns_the_shaft_to_zero(dut):
    motor = Motor()
    observation, _ = motor.reset(seed=4)
    start_rad = observation[0]
    dut.rst_n.value = dut.adc_valid.value = 0
    Clock(dut.clk, CLOCK_US, unit="us").start()

    # While it watches, the scoreboard holds each of the core's answers to the bit-exact model.
    async with scoreboard.watch(dut.core):
        await ClockCycles(dut.clk, 2)
        dut.rst_n.value = 1
        for _ in range(STEPS):
            await convert(dut, observation)
            step = await scoreboard.next_step()
            volts = await mean_volts(dut)
            # This holds the wrapper to the core: what went in, and what came out.
            step.check(observation=observation, action=volts)
            observation, *_ = motor.step([volts])

    cocotb.log.info(f"{len(scoreboard.steps)} steps: {start_rad:.3f} to {observation[0]:.3f} rad")
    assert abs(observation[0]) < 0.05 * abs(start_rad), "the shaft did not get there"
