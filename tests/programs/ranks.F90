! The same calls through each of MPI's three Fortran interfaces.
program ranks
#if INTERFACE == 8
  use mpi_f08
#elif INTERFACE == 90
  use mpi
#endif
  implicit none
#if INTERFACE == 77
  include 'mpif.h'
#endif
#if INTERFACE == 8
  type(MPI_Request) :: request
#else
  integer :: request
#endif
  integer :: rank, error, i
  double precision :: values(10), sums(10)

  values = 1
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do i = 1, 3
    if (rank == 0) then
      call MPI_Send(values, 10, MPI_DOUBLE_PRECISION, 1, 20, MPI_COMM_WORLD, error)
    else
      call MPI_Irecv(values, 10, MPI_DOUBLE_PRECISION, 0, 20, MPI_COMM_WORLD, request, error)
      call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    end if
  end do
  call MPI_Allreduce(values, sums, 4, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
