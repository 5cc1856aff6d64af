# Puts Ruby's own backtraces and sonde's stacks in one form, for the cases that compare them.
module Backtraces
  QUALIFIES = RUBY_VERSION >= "3.4"
  Frame = Struct.new(:label, :path, :line)

  # Before 3.4, a rescue or ensure clause has a frame of its own.
  def self.of_ruby(locations)
    frames = locations.map { Frame.new(_1.label, _1.path, _1.lineno) }
    clauses = frames.chunk_while { |inner, _| inner.label.match?(/^(rescue|ensure) in /) }
    show(clauses.map { Frame.new(_1.last.label, _1.first.path, _1.first.line) })
  end

  # The text is one stack, printed with show_debug_info.
  def self.of_sonde(text)
    raise "not whole: #{text}" if text.include?("[truncated")
    rows = text.lines.map(&:strip).grep_v(/^$|^0x|^\[inlined\]|^\[YJIT\]$|\+\d+(@.*)?$/)
    frames = rows.map { |row| row =~ /^(.*?)@(.*):(-?\d+)$/ ? Frame.new($1, $2, $3.to_i) : Frame.new(row) }
    frames.each { _1.label = _1.label.sub(/[A-Z][\w:]*[#.]/, "") } unless QUALIFIES
    show(frames)
  end

  # Ruby gives a C function the place of its caller, or makes one up. From 3.4 it does so for some of its built-in Ruby code too.
  def self.show(frames)
    frames.each { _1.path = _1.line = nil if QUALIFIES && _1.path&.start_with?("<internal:") }
    frames.reverse.each_cons(2) { |outer, inner| inner.path, inner.line = outer.path, outer.line unless inner.path }
    frames.map { _1.line.to_i == 0 ? _1.label : "#{_1.label}@#{_1.path}:#{_1.line}" }.join(" < ").force_encoding("utf-8")
  end

  # The options to run with: none, and YJIT from the first call if this build has it.
  def self.modes
    yjit = %w[--yjit --yjit-call-threshold=1]
    [[], *([yjit] if IO.popen(["ruby", *yjit, "-v"], err: File::NULL, &:read).include?("+YJIT"))]
  end
end
