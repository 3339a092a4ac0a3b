! stag.h for Fortran 2018. Compile this file with the application. Contexts, layouts and tensors
! are type(c_ptr), data is given by c_loc(), and an absent argument is C's NULL.
module stag
  use, intrinsic :: iso_c_binding
  implicit none
  private :: stag_last_error_c, strlen

  integer(c_int), parameter :: STAG_OK = 0, STAG_FAILED = 1, STAG_USAGE = 2
  integer(c_int), parameter :: STAG_DEVICE_AUTO = 0, STAG_DEVICE_CPU = 1, STAG_DEVICE_GPU = 2
  integer(c_int), parameter :: STAG_BOOL = 1, STAG_I64 = 2, STAG_F32 = 3, STAG_F64 = 4, &
                               STAG_C64 = 5, STAG_C128 = 6
  integer(c_int), parameter :: STAG_INDEX_32 = 0, STAG_INDEX_STARTS_64 = 1, &
                               STAG_INDEX_COORDINATES_64 = 2, STAG_INDEX_64 = 3, &
                               STAG_INDEX_FROM_ONE = 4

  type, bind(c) :: stag_options
    integer(c_size_t) :: size = 48
    integer(c_int32_t) :: threads = 0, device = STAG_DEVICE_AUTO
    integer(c_int64_t) :: block = 0, memory = 0
    type(c_ptr) :: machine = c_null_ptr, spill = c_null_ptr
  end type

  interface
    integer(c_int) function stag_context_create(comm, options, out) &
        bind(c, name="stag_context_create_fortran")
      import
      integer(c_int), value :: comm
      type(stag_options), intent(in), optional :: options
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_context_create_local(options, out) bind(c)
      import
      type(stag_options), intent(in), optional :: options
      type(c_ptr), intent(out) :: out
    end function

    subroutine stag_context_destroy(context) bind(c)
      import
      type(c_ptr), value :: context
    end subroutine

    subroutine stag_context_set_printer(context, printer, user) bind(c)
      import
      type(c_ptr), value :: context, user
      type(c_funptr), value :: printer
    end subroutine

    subroutine stag_context_set_seed(context, seed) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: seed
    end subroutine

    integer(c_int64_t) function stag_context_count(context, name) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function stag_layout_whole(context, modes, shape, out) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int), value :: modes
      integer(c_int64_t), intent(in) :: shape(*)
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_layout_rows(context, modes, local_shape, out) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int), value :: modes
      integer(c_int64_t), intent(in) :: local_shape(*)
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_layout_boxes(context, modes, shape, origin, local_shape, out) &
        bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int), value :: modes
      integer(c_int64_t), intent(in) :: shape(*), origin(*), local_shape(*)
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_layout_block_cyclic(context, descriptor, grid_rows, grid_columns, &
                                                     row, column, out) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int), intent(in) :: descriptor(9)
      integer(c_int), value :: grid_rows, grid_columns, row, column
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int64_t) function stag_layout_local_length(layout, mode) bind(c)
      import
      type(c_ptr), value :: layout
      integer(c_int), value :: mode
    end function

    subroutine stag_layout_release(layout) bind(c)
      import
      type(c_ptr), value :: layout
    end subroutine

    integer(c_int) function stag_tensor_wrap(context, layout, type, data, strides, out) bind(c)
      import
      type(c_ptr), value :: context, layout, data
      integer(c_int), value :: type
      integer(c_int64_t), intent(in), optional :: strides(*)
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_tensor_wrap_csr(context, layout, type, indexing, starts, columns, &
                                                 values, out) bind(c)
      import
      type(c_ptr), value :: context, layout, starts, columns, values
      integer(c_int), value :: type, indexing
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_tensor_wrap_coo(context, layout, type, indexing, count, &
                                                 coordinates, values, out) bind(c)
      import
      type(c_ptr), value :: context, layout, coordinates, values
      integer(c_int), value :: type, indexing
      integer(c_int64_t), value :: count
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_tensor_keep(context, tensor, out) bind(c)
      import
      type(c_ptr), value :: context, tensor
      type(c_ptr), intent(out) :: out
    end function

    integer(c_int) function stag_tensor_read(context, tensor, layout, type, data, strides) bind(c)
      import
      type(c_ptr), value :: context, tensor, layout, data
      integer(c_int), value :: type
      integer(c_int64_t), intent(in), optional :: strides(*)
    end function

    integer(c_int) function stag_tensor_count(context, tensor, layout, count) bind(c)
      import
      type(c_ptr), value :: context, tensor, layout
      integer(c_int64_t), intent(out) :: count
    end function

    integer(c_int) function stag_tensor_read_csr(context, tensor, layout, type, indexing, starts, &
                                                 columns, values) bind(c)
      import
      type(c_ptr), value :: context, tensor, layout, starts, columns, values
      integer(c_int), value :: type, indexing
    end function

    integer(c_int) function stag_tensor_read_coo(context, tensor, layout, type, indexing, &
                                                 coordinates, values) bind(c)
      import
      type(c_ptr), value :: context, tensor, layout, coordinates, values
      integer(c_int), value :: type, indexing
    end function

    integer(c_int) function stag_tensor_type(tensor) bind(c)
      import
      type(c_ptr), value :: tensor
    end function

    logical(c_bool) function stag_tensor_is_sparse(tensor) bind(c)
      import
      type(c_ptr), value :: tensor
    end function

    integer(c_int) function stag_tensor_modes(tensor) bind(c)
      import
      type(c_ptr), value :: tensor
    end function

    integer(c_int64_t) function stag_tensor_length(tensor, mode) bind(c)
      import
      type(c_ptr), value :: tensor
      integer(c_int), value :: mode
    end function

    subroutine stag_tensor_release(tensor) bind(c)
      import
      type(c_ptr), value :: tensor
    end subroutine

    type(c_ptr) function stag_last_error_c() bind(c, name="stag_last_error")
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! A C string, such as a printer's line.
  function stag_string(pointer) result(text)
    type(c_ptr), intent(in) :: pointer
    character(:), allocatable :: text
    character(kind=c_char), pointer :: characters(:)
    call c_f_pointer(pointer, characters, [strlen(pointer)])
    allocate (character(size(characters)) :: text)
    text = transfer(characters, text)
  end function

  function stag_last_error() result(text)
    character(:), allocatable :: text
    text = stag_string(stag_last_error_c())
  end function
end module
