! diffusion.c in Fortran, with CSR arrays that count from 1.
!
!   mpirun -n 2 ./diffusion_fortran
program diffusion
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use mpi_f08
  use stag
  implicit none

  ! As in solver.h. A parameter that has a default is optional.
  interface
    integer(c_int) function solver_run(context, tolerance, limit, a, b, guess, x, iterations) bind(c)
      import
      type(c_ptr), value :: context, a, b, guess
      real(c_double), intent(in), optional :: tolerance
      integer(c_int64_t), intent(in), optional :: limit
      type(c_ptr), intent(inout) :: x
      integer(c_int64_t), intent(inout) :: iterations
    end function
  end interface

  integer, parameter :: points = 5000, steps = 10, waves = 25
  real(c_double), parameter :: pi = acos(-1d0), r = 40, source = 0.01d0
  real(c_double), allocatable, target :: u(:), wave(:)
  real(c_double) :: amplitude, error
  type(c_ptr) :: context, rows, matrix, b, x, next
  integer(c_int64_t) :: iterations
  integer :: provided, rank, ranks, first, count, step, k

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  first = points*rank/ranks
  count = points*(rank + 1)/ranks - first
  wave = [(sin(waves*pi*(first + k)/(points + 1)), k=1, count)]
  u = wave

  call check(stag_context_create(MPI_COMM_WORLD%MPI_VAL, out=context))
  call check(stag_layout_rows(context, 1, [integer(c_int64_t) :: count], rows))
  call check(stag_tensor_wrap(context, rows, STAG_F64, c_loc(u), out=b))
  call check(stag_tensor_keep(context, b, x))
  call make_matrix()

  amplitude = 1
  do step = 1, steps
    u(:) = u + source*wave
    call check(solver_run(context, a=matrix, b=b, guess=x, x=next, iterations=iterations))
    call stag_tensor_release(x)
    x = next
    call check(stag_tensor_read(context, x, rows, STAG_F64, c_loc(u)))
    amplitude = (amplitude + source)/(1 + 2*r*(1 - cos(waves*pi/(points + 1))))
    if (rank == 0) print '(a, i0, a, i0, a)', 'step ', step, ': ', iterations, ' iterations'
  end do

  error = maxval(abs(u - amplitude*wave))
  call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  if (rank == 0) print '(a, f8.6, a, es7.1)', 'amplitude ', amplitude, ', error ', error

  call stag_tensor_release(matrix)
  call stag_tensor_release(x)
  call stag_tensor_release(b)
  call stag_layout_release(rows)
  call stag_context_destroy(context)
  call MPI_Finalize()
  if (.not. error < 1d-9) error stop

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status == STAG_OK) return
    write (error_unit, '(2a)') 'diffusion: ', stag_last_error()
    call MPI_Finalize()
    error stop
  end subroutine

  subroutine make_matrix()
    integer(c_int32_t), target :: starts(count + 1), columns(3*count)
    real(c_double), target :: values(3*count)
    type(c_ptr) :: layout, wrapped
    integer :: row, column, entries
    entries = 0
    starts(1) = 1
    do row = first + 1, first + count
      do column = max(row - 1, 1), min(row + 1, points)
        entries = entries + 1
        columns(entries) = column
        values(entries) = merge(1 + 2*r, -r, column == row)
      end do
      starts(row - first + 1) = entries + 1
    end do
    call check(stag_layout_rows(context, 2, [integer(c_int64_t) :: count, points], layout))
    call check(stag_tensor_wrap_csr(context, layout, STAG_F64, STAG_INDEX_FROM_ONE, c_loc(starts), &
                                    c_loc(columns), c_loc(values), wrapped))
    call check(stag_tensor_keep(context, wrapped, matrix))
    call stag_tensor_release(wrapped)
    call stag_layout_release(layout)
  end subroutine
end program
