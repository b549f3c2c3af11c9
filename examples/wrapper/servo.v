// A wrapper of your own round the core: counts from a multiplexed ADC in, PWM out.
`timescale 1ns / 1ps

module servo (
  input wire clk,
  input wire rst_n,
  // One result of the ADC. Channel 0 is the angle, and 1 the speed.
  input wire adc_valid,
  input wire adc_channel,
  input wire [11:0] adc_count,
  // To an H-bridge: +12 V while high, and -12 V while low.
  output reg pwm,
  output wire fault
);
  reg [11:0] angle, speed;
  reg [1:0] converted;
  always @(posedge clk) begin
    if (adc_valid) begin
      if (adc_channel) speed <= adc_count;
      else angle <= adc_count;
      converted[adc_channel] <= 1'b1;
    end
    if (!rst_n) converted <= 2'b00;
  end

  wire [7:0] actuator;
  accel_top core (
    .clk(clk),
    .rst_n(rst_n),
    .enable(&converted),
    .sensor({speed, angle}),
    .actuator(actuator),
    .fault(fault),
    .sampled(), .actuator_valid(), .past_limits(), .overrun(),
    .irq(), .action(), .action_valid(),
    // There is no processor.
    .s_axi_awvalid(1'b0), .s_axi_wvalid(1'b0), .s_axi_arvalid(1'b0),
    .s_axi_bready(1'b0), .s_axi_rready(1'b0),
    .s_axi_awaddr('0), .s_axi_araddr('0), .s_axi_wdata('0), .s_axi_wstrb('0),
    .s_axi_awready(), .s_axi_wready(), .s_axi_bvalid(), .s_axi_bresp(),
    .s_axi_arready(), .s_axi_rvalid(), .s_axi_rresp(), .s_axi_rdata()
  );

  // A period is 255 cycles, so that the count 255 is always high. The duty changes between periods.
  reg [7:0] phase, duty;
  always @(posedge clk) begin
    phase <= phase + 8'd1;
    if (phase == 8'd254 || !rst_n) begin
      phase <= 8'd0;
      duty <= actuator;
    end
    pwm <= phase < duty;
  end
endmodule
